// The studio's tab for a memory as a whole: carrying it on, saving it, and forgetting it.

import { button, confirming, el, hint } from '../dom.js';
import { saveFile } from '../download.js';
import { t } from '../words.js';

/** @typedef {import('./parts.js').Desk} Desk */

/** @param {Desk} desk */
export function manageTab(desk) {
    const picker = el('input', { type: 'file', accept: '.json,application/json', hidden: true });
    picker.addEventListener('change', () => picker.files?.[0] && bringIn(desk, picker.files[0]));
    const hidden = el('select', { class: 'text_pole', name: 'remember_hidden' },
        ...['no', 'yes'].map(value => el('option', { value, selected: value === desk.memory.remember_hidden }, t(`studio.hidden.${value}`))));
    hidden.addEventListener('change', () => desk.change('settings', { scope: 'chat', changes: { remember_hidden: hidden.value } }));
    return [
        el('label', { class: 'stb-field' }, el('span', {}, t('setting.remember_hidden')), hidden),
        hint(t('setting.remember_hidden.help')),
        desk.continueStory && row('continue', button(t('studio.continue'), desk.continueStory)),
        row('compact', button(t('studio.compact'), () => desk.change('tools/compact').then(done => done && desk.say(t('studio.compact.done'))))),
        row('export', button(t('studio.export'), () => save(desk).catch(error => desk.say(error.message)))),
        row('import', button(t('studio.import'), () => picker.click()), picker),
        ...['reset', 'erase'].map(how => row(how, confirming(t(`studio.${how}`), t(`studio.${how}.yes`), () => desk.change(`memory/${how}`).then(done => done && desk.say(t(`studio.${how}.done`)))))),
    ];
}

/** @param {string} name @param {...Node} controls */
const row = (name, ...controls) => el('div', { 'class': 'stb-card', 'data-manage': name }, ...controls, hint(t(`studio.${name}.help`)));

/** @param {Desk} desk */
async function save(desk) {
    const memory = JSON.stringify(await desk.ask('memory/export'));
    saveFile(`memory-${new Date().toISOString().slice(0, 10)}.json`, [memory], 'application/json');
}

/** @param {Desk} desk @param {File} chosen */
async function bringIn(desk, chosen) {
    const file = await new Response(chosen).json().catch(() => undefined);
    const done = file ? await desk.change('memory/import', { file }) : desk.say(t('studio.import.notJson', { name: chosen.name }));
    if (done) desk.say(t('studio.import.done', { count: done.messages }));
}
