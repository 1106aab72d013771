// How a card's budget is divided: a ready set, or four numbers of the player's own.

import { messageOf } from './api.js';
import { el, fill } from './dom.js';
import { toast } from './host.js';
import { t } from './words.js';

const PARTS = ['card', 'recent', 'summary', 'system'];

/**
 * @param {(value: unknown) => Promise<unknown>} save
 * @returns {import('./fields.js').Control}
 */
export function sharesControl(save) {
    /** @type {Record<string, Record<string, number>>} */
    let ready = {};
    const store = (/** @type {unknown} */ shares) => save(shares).catch(error => toast('error', messageOf(error)));
    const sets = el('select', { id: 'stb-card-shares', class: 'text_pole' });
    sets.addEventListener('change', () => sets.value && store(ready[sets.value]));
    const inputs = PARTS.map(name => el('input', { class: 'text_pole', type: 'number', min: 0, max: 100, name, change: edited }));
    const problem = el('p', { class: 'stb-hint stb-problem', role: 'status' });

    // One number is changed at a time, so on the way the four do not add up.
    function edited() {
        const total = inputs.reduce((sum, input) => sum + Number(input.value), 0);
        problem.textContent = total === 100 ? '' : t('shares.total', { total });
        if (total === 100) store(Object.fromEntries(inputs.map(input => [input.name, Number(input.value)])));
    }

    const element = el('div', { 'class': 'stb-field', 'data-setting': 'shares', 'data-scope': 'card' },
        el('label', { for: sets.id }, t('setting.shares')), sets,
        el('div', { class: 'stb-parts' }, ...inputs.map(input => el('label', { class: 'stb-hint' }, t(`shares.${input.name}`), input))),
        problem, el('p', { class: 'stb-hint' }, t('setting.shares.help')));
    return {
        element,
        show(view) {
            if (problem.textContent && element.contains(document.activeElement)) return;
            const { shares } = view.values.card;
            ready = view.ready_shares;
            fill(sets, ...[...Object.keys(ready), ''].map(value => el('option', { value }, t(`setting.shares.${value || 'own'}`))));
            sets.value = Object.keys(ready).find(name => PARTS.every(part => ready[name][part] === shares[part])) ?? '';
            inputs.forEach(input => input.value = shares[input.name]);
            problem.textContent = '';
        },
    };
}
