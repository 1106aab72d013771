// Reads and changes settings. They live in the sidecar, which also checks them.

import { ask } from './api.js';
import { on } from './host.js';

/**
 * @typedef {'user' | 'card' | 'chat'} Scope
 * @typedef {{card?: string, chat?: string}} Place
 * @typedef {{values: Record<Scope, Record<string, any>>, changed: Record<Scope, string[]>}} SettingsView
 */

/** Fires `change` after any setting has changed. */
export const settingChanges = new EventTarget();

export function followRenames() {
    on(['CHARACTER_RENAMED'], (old, renamed) => ask('card-renamed', { old, new: renamed }));
}

/** @param {Place} place @returns {Promise<SettingsView>} */
export const readSettings = place => ask('settings', place);

/**
 * @param {Scope} scope
 * @param {Place[]} places In a group, a card's setting is changed for every member.
 * @param {Record<string, unknown>} changes `null` resets a setting.
 */
export async function changeSettings(scope, places, changes) {
    try {
        await Promise.all(places.map(place => ask('settings', { ...place, scope, changes })));
    } finally {
        settingChanges.dispatchEvent(new Event('change'));
    }
}
