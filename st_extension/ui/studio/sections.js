// The studio's top-level sections. Each is made when it is first shown, and then keeps its state.

import { el, fill } from '../dom.js';

/** @typedef {{name: string, title: string, make: () => HTMLElement}} Section */

/**
 * @param {Section[]} sections
 * @param {string} [first] The name of the one to open with.
 */
export function sectioned(sections, first) {
    /** @type {Record<string, HTMLElement>} */
    const made = {};
    const body = el('div');
    const buttons = sections.map(each => el('button', { 'type': 'button', 'data-studio-section': each.name, 'click': () => show(each) }, each.title));

    /** @param {Section} section */
    function show(section) {
        buttons.forEach((each, at) => each.setAttribute('aria-pressed', String(sections[at] === section)));
        fill(body, made[section.name] ??= section.make());
    }

    show(sections.find(each => each.name === first) ?? sections[0]);
    return el('div', { 'class': 'stb-dialog', 'data-bridge': 'studio' }, el('nav', { 'class': 'stb-sections', 'aria-label': 'ST Bridge' }, ...buttons), body);
}
