// Small pieces that the studio's tabs share.

import { el, icon, link } from '../dom.js';
import { listed, t } from '../words.js';

/**
 * @typedef {{message: number, id: string, name: string, date?: string, text?: string}} Cited A message of the story.
 *
 * @typedef {object} Desk What a tab works with.
 * @property {any} memory The chat's memory, as the sidecar laid it out.
 * @property {(route: string, body?: object) => Promise<any>} ask Asks about the chosen chat.
 * @property {(route: string, body?: object) => Promise<any>} change The same, and then shows the result or the failure.
 * @property {(cited: Cited) => string} numberOf
 * @property {(cited: Cited) => unknown} open Goes to the original.
 * @property {(text: string) => void} say
 * @property {() => unknown} [continueStory] Only for the chat that is open in SillyTavern.
 */

/** @param {Pick<Desk, 'numberOf' | 'open'>} desk @param {Cited} cited @param {...import('../dom.js').Child} more */
export function quote(desk, cited, ...more) {
    return el('blockquote', { class: 'stb-quote' },
        el('div', { class: 'stb-verbatim' }, cited.text),
        el('div', { class: 'stb-actions stb-hint' }, link(`${cited.name} · ${desk.numberOf(cited)}`, () => desk.open(cited), 'open'), ...more));
}

/** Why a passage matched. The sidecar's own reasons are in brackets, and the rest are words. @param {string[]} why */
export const reasons = why => el('span', {}, t('recall.why', { why: listed((why.length ? why : ['[nearby]']).map(each => /^\[\w+\]$/.test(each) ? t(`recall.${each.slice(1, -1)}`) : t('common.quoted', { text: each }))) }));

/**
 * A box that saves when the player leaves it.
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => unknown} save
 * @param {Record<string, string | number>} [attributes]
 */
export function editable(label, value, save, attributes = {}) {
    const rows = Math.min(value.split('\n').reduce((sum, line) => sum + Math.ceil(line.length / 70 || 1), 0), 8);
    const box = el('textarea', { class: 'text_pole', rows, ...attributes }, value);
    box.addEventListener('change', () => save(box.value));
    return el('label', { class: 'stb-editable' }, el('span', {}, label), box);
}

/** @param {string} label @param {() => unknown} click */
export const remover = (label, click) =>
    el('button', { 'type': 'button', 'class': 'stb-icon', 'title': label, 'aria-label': label, 'data-action': 'remove', click }, icon('xmark'));

/**
 * @param {string} name
 * @param {Record<string, string>} fields Each field's label, by its name.
 * @param {string} action
 * @param {(values: Record<string, string>) => unknown} submit
 */
export function form(name, fields, action, submit) {
    const inputs = Object.entries(fields).map(([field, label]) =>
        el('input', { 'class': 'text_pole', 'name': field, 'placeholder': label, 'aria-label': label, 'required': true, 'autocomplete': 'off' }));
    /** @param {Event} event */
    function send(event) {
        event.preventDefault();
        submit(Object.fromEntries(inputs.map(input => [input.name, input.value])));
    }
    // SillyTavern's dialogs take Enter to mean "close".
    const keydown = (/** @type {KeyboardEvent} */ event) => event.key === 'Enter' && event.stopPropagation();
    return el('form', { 'class': 'stb-row', 'data-form': name, 'submit': send, keydown }, ...inputs, el('button', { class: 'menu_button stb-button' }, action));
}
