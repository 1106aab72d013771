// The studio's tabs for who a character is, and for the changes that scenes have proposed.

import { button, el, hint, link } from '../dom.js';
import { t } from '../words.js';
import { editable, quote } from './parts.js';

/** @typedef {import('./parts.js').Desk} Desk */

const MODES = ['locked', 'suggest', 'bounded', 'free'];

/** @param {Desk} desk */
export function personaTab(desk) {
    const { cast } = desk.memory;
    return [
        hint(t(cast.length > 1 ? 'studio.shared' : 'studio.persona.help')),
        ...cast.map((/** @type {any} */ speaker, /** @type {number} */ at) => cast.length === 1
            ? el('div', {}, ...speakerFields(desk, speaker))
            : el('details', { 'class': 'stb-section', 'open': at === 0, 'data-keep': speaker.who }, el('summary', {}, speaker.name), ...speakerFields(desk, speaker))),
    ];
}

/** @param {Desk} desk @param {any} speaker */
function speakerFields(desk, { who, values, anchor, own_anchor: own }) {
    const layers = Object.entries(desk.memory.layers).map(([layer, fields]) => el('fieldset', { 'class': 'stb-group', 'data-layer': layer },
        el('legend', {}, t(`layer.${layer}`)), modeChoice(desk, layer),
        .../** @type {string[]} */ (fields).map(field =>
            editable(t(`field.${field}`), values[field] ?? '', text => desk.change('memory/edit', { change: { edit: 'persona', who, field, text } }), { name: field }))));
    return [
        ...layers,
        editable(t('studio.anchor'), own, text => desk.change('tools/anchor', { who, text }), { name: 'anchor', maxlength: 240, rows: 3, placeholder: anchor }),
        hint(t(anchor ? 'studio.anchor.help' : 'studio.anchor.none')),
    ];
}

/** @param {Desk} desk @param {string} layer */
function modeChoice(desk, layer) {
    const mode = desk.memory.modes[layer];
    const select = el('select', { class: 'text_pole', name: `${layer}_mode` }, ...MODES.map(value => el('option', { value, selected: value === mode }, t(`setting.${layer}_mode.${value}`))));
    select.addEventListener('change', () => desk.change('settings', { scope: 'chat', changes: { [select.name]: select.value } }));
    return el('label', { class: 'stb-field' }, el('span', { class: 'stb-hint' }, t(`mode.${mode}.help`)), select);
}

/** @param {Desk} desk */
export function changesTab(desk) {
    const { cast } = desk.memory;
    const cards = cast.flatMap((/** @type {any} */ speaker) => speaker.proposals.map((/** @type {any} */ each) => proposal(desk, speaker.name, each)));
    return cards.length ? cards : [hint(t('studio.changes.empty'))];
}

/** @param {Desk} desk @param {string} name @param {any} change */
function proposal(desk, name, { id, field, before, after, evidence, status }) {
    const judge = (/** @type {boolean | null} */ approved) => () => desk.change('memory/edit', { change: { edit: 'verdict', id, approved } });
    const side = (/** @type {string} */ which, /** @type {string} */ text, /** @type {string} */ other) =>
        el('div', { 'data-side': which }, el('div', { class: 'stb-hint' }, t(`studio.${which}`)), el('div', { class: 'stb-verbatim' }, differing(text, other) || '–'));
    const actions = status === 'waiting'
        ? [button(t('studio.approve'), judge(true)), button(t('studio.refuse'), judge(false))]
        : [link(t('studio.undo'), judge(status === 'applied' ? false : null), 'undo')];
    return el('article', { 'class': 'stb-card', 'data-proposal': status },
        el('div', { class: 'stb-actions' }, el('strong', {}, [name, t(`field.${field}`)].filter(Boolean).join(' · ')), el('span', { class: 'stb-hint' }, t(`studio.status.${status}`))),
        el('div', { class: 'stb-sides' }, side('before', before, after), side('after', after, before)),
        quote(desk, evidence),
        el('div', { class: 'stb-actions' }, ...actions));
}

/**
 * The text with an ellipsis for each run of lines that the other has too. A list grows at its end, which is out of sight.
 * @param {string} text @param {string} other
 */
function differing(text, other) {
    const shared = new Set(other.split('\n'));
    const lines = text.split('\n');
    if (!text || [...lines].sort().join() === other.split('\n').sort().join()) return text;
    return lines.flatMap((line, at) => !shared.has(line) ? [line] : shared.has(lines[at - 1]) ? [] : ['…']).join('\n');
}
