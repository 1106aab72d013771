// The tab at the side of the page, and the cost panel that it opens.

import { ask, messageOf } from './api.js';
import { button, el, fill, icon } from './dom.js';
import { on } from './host.js';
import { openInspector } from './inspector.js';
import { summaryProgress } from './history.js';
import { identifyChat } from './identity.js';
import { replies } from './reply.js';
import { settingChanges } from './settings.js';
import { reportStockTurns } from './stock.js';
import { money, number, percent, t } from './words.js';

const PERIODS = ['last_turn', 'chat', 'today'];
// A stopped call is booked only once the hang-up has reached the sidecar.
const SETTLING_MS = 700;

export function showCosts() {
    const content = el('div', { 'aria-live': 'polite' }, t('common.loading'));
    const close = el('button', { 'type': 'button', 'class': 'stb-icon', 'aria-label': t('common.close'), 'click': () => setOpen(false) }, icon('xmark'));
    const panel = el('aside', { 'id': 'stb-costs', 'class': 'stb-costs', 'data-bridge': 'cost-panel', 'aria-label': t('cost.title'), 'hidden': true },
        el('header', {}, el('h3', {}, t('cost.title')), close), content, summaryProgress(),
        el('div', { class: 'stb-actions' }, button(t('inspector.open'), openInspector)));
    const tab = el('button', {
        'type': 'button', 'class': 'stb-tab', 'data-bridge': 'cost-tab', 'title': t('cost.title'), 'aria-label': t('cost.title'),
        'aria-controls': panel.id, 'aria-expanded': 'false', 'click': () => setOpen(Boolean(panel.hidden)),
    }, icon('coins'));
    let asked = 0;

    /** @param {boolean} open */
    function setOpen(open) {
        panel.hidden = !open;
        tab.setAttribute('aria-expanded', String(open));
        refresh();
    }

    async function refresh() {
        if (panel.hidden) return;
        const mine = ++asked;
        await reportStockTurns();
        const view = await ask('costs', { chat: identifyChat().id, utc_offset: -new Date().getTimezoneOffset() })
            .then(draw, error => [el('p', { class: 'stb-problem' }, messageOf(error))]);
        if (mine === asked) fill(content, ...view);
    }

    panel.addEventListener('keydown', event => {
        if (event.key !== 'Escape') return;
        setOpen(false);
        tab.focus();
    });
    replies.addEventListener('settled', refresh);
    settingChanges.addEventListener('change', refresh);
    on(['CHAT_CHANGED'], () => void refresh());
    on(['GENERATION_ENDED'], () => setTimeout(refresh, SETTLING_MS));
    document.body.append(tab, panel);
}

/** @param {any} costs */
function draw(costs) {
    const totals = PERIODS.map(period => costs[period]);
    if (totals.every(total => !total.calls)) return [el('p', { class: 'stb-hint' }, t('cost.empty'))];
    /** @type {[string, (total: any) => string][]} */
    const figures = [
        ['cost', total => (total.estimated && total.cost !== null ? '≈' : '') + money(total.cost, costs.currency)],
        ['hit_rate', total => percent(total.hit_rate)],
        ['hit_tokens', total => number(total.hit_tokens)],
        ['miss_tokens', total => number(total.miss_tokens)],
        ['output_tokens', total => number(total.output_tokens)],
        ['reasoning_tokens', total => number(total.reasoning_tokens)],
    ];
    const rows = figures.map(([figure, format]) => el('tr', { 'data-figure': figure },
        el('th', { scope: 'row' }, t(`cost.${figure}`)),
        ...totals.map((total, at) => el('td', { 'data-period': PERIODS[at] }, total.calls ? format(total) : '–'))));
    const notes = [
        totals.some(total => total.estimated) && t(costs.exact_counts ? 'cost.estimated' : 'cost.estimatedRoughly'),
        totals.some(total => total.unpriced) && t('cost.unpriced'),
    ];
    return [
        el('table', {},
            el('thead', {}, el('tr', {}, el('td'), ...PERIODS.map(period => el('th', { scope: 'col' }, t(`cost.${period}`))))),
            el('tbody', {}, ...rows)),
        ...notes.map(note => note && el('p', { class: 'stb-hint' }, note)),
    ];
}
