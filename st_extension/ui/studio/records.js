// The studio's tabs for facts and notes, the timeline of scenes, and the archive.

import { el, fill, hint, link } from '../dom.js';
import { t } from '../words.js';
import { editable, form, quote, reasons, remover } from './parts.js';

/** @typedef {import('./parts.js').Desk} Desk */

/** @param {Desk} desk */
export function factsTab(desk) {
    const { facts, notes, pins } = desk.memory;
    return [
        el('h4', {}, t('studio.facts')),
        form('fact', { subject: t('studio.fact.subject'), value: t('studio.fact.value') }, t('studio.add'), values => desk.change('tools/fact', values)),
        facts.length === 0 && hint(t('studio.facts.empty')),
        ...facts.map((/** @type {any} */ each) => fact(desk, each)),
        el('h4', {}, t('studio.notes')),
        form('note', { text: t('studio.note.text') }, t('studio.add'), values => desk.change('tools/remember', values)),
        ...notes.map((/** @type {any} */ { id, text, by_model: byModel }) => el('div', { 'class': 'stb-row', 'data-note': id },
            el('span', { class: 'stb-verbatim' }, text, byModel && el('span', { class: 'stb-hint' }, ` (${t('studio.by.model')})`)),
            remover(t('studio.remove'), () => desk.change('memory/edit', { change: { edit: 'remove', id } })))),
        el('h4', {}, t('studio.pins')),
        pins.length === 0 && hint(t('studio.pins.empty')),
        ...pins.map((/** @type {any} */ pin) => quote(desk, pin, link(t('pin.remove'), () => desk.change('tools/pin', { message: pin.id, pinned: false }), 'unpin'))),
    ];
}

/** @param {Desk} desk @param {{subject: string, values: any[]}} known */
function fact(desk, { subject, values }) {
    const save = (/** @type {string} */ value) => desk.change('tools/fact', { subject, value });
    const history = values.map(value => el('div', {}, value.text || '–', value.quote ? quote(desk, value.quote) : hint(t(`studio.by.${value.by}`))));
    return el('div', { 'data-fact': subject },
        el('div', { class: 'stb-row' }, editable(subject, values[0].text, save, { name: `fact:${subject}` }), remover(t('studio.remove'), () => save(''))),
        el('details', { 'class': 'stb-history', 'data-keep': subject }, el('summary', { class: 'stb-hint' }, t('studio.fact.history', { count: values.length })), ...history));
}

/** @param {Desk} desk */
export function scenesTab(desk) {
    const { scenes } = desk.memory;
    if (!scenes.length) return [hint(t('studio.scenes.empty'))];
    return [el('ol', { class: 'stb-timeline' }, ...scenes.map((/** @type {any} */ { first, last, headline, summary, quotes }) => el('li', {},
        el('details', { 'data-scene': first.id, 'data-keep': first.id },
            el('summary', {}, el('span', { class: 'stb-hint' }, `${desk.numberOf(first)} – ${desk.numberOf(last)} `), headline),
            editable(t('studio.scene.summary'), summary, text => desk.change('memory/edit', { change: { edit: 'scene', first: first.id, text } }), { name: `scene:${first.id}` }),
            ...quotes.map((/** @type {any} */ each) => quote(desk, each)),
            link(t('studio.scene.start'), () => desk.open(first))))))];
}

/** @param {Desk} desk */
export function searchTab(desk) {
    const results = el('div', { 'aria-live': 'polite', 'data-results': true }, hint(t('studio.search.help')));

    /** @param {Record<string, string>} values */
    async function search(values) {
        fill(results, hint(t('common.loading')));
        const answer = await desk.ask('tools/search', { ...values, most: 30 }).catch(error => error);
        if (answer instanceof Error) fill(results, el('p', { class: 'stb-problem' }, answer.message));
        else fill(results, ...answer.found.length ? answer.found.map(result) : [hint(t('studio.search.none'))]);
    }

    /** @param {any} found */
    function result(found) {
        const pin = link(t('pin.add'), async () => {
            await desk.ask('tools/pin', { message: found.id }).then(() => pin.replaceWith(t('pin.added')), error => desk.say(error.message));
        }, 'pin');
        return quote(desk, { ...found, text: found.snippet }, reasons(found.why), pin);
    }

    return [form('search', { query: t('studio.search.query') }, t('studio.search'), search), results];
}
