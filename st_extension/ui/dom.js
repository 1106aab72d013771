// Builds elements. Strings always become text nodes, so nothing from a card or a model is ever read as HTML.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} [attributes] A function listens to the event of that name.
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === 'function') element.addEventListener(name, value);
        else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? '' : String(value));
    }
    fill(element, ...children);
    return element;
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
    element.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/** @param {string} name One of Font Awesome's, which SillyTavern ships. */
export const icon = name => el('i', { 'class': `fa-solid fa-${name}`, 'aria-hidden': 'true' });

/** @param {string} label @param {() => unknown} click */
export const button = (label, click) => el('button', { type: 'button', class: 'menu_button stb-button', click }, label);
