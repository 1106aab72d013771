// ST Bridge's drawer among SillyTavern's extension settings.

import { el } from './dom.js';
import { control } from './fields.js';
import { cardName, cardsInChat, on } from './host.js';
import { routeToggle } from './route-toggle.js';
import { changeSettings, readSettings, settingChanges } from './settings.js';
import { sidecarStatus } from './status.js';
import { identifyChat } from './story.js';
import { t } from './words.js';

export function showDrawer() {
    /** @type {import('./fields.js').Control[]} */
    const controls = [];
    const place = () => ({ card: cardsInChat()[0] ?? '', chat: identifyChat().id });

    /** @param {import('./fields.js').Field} spec */
    function field(spec) {
        const places = () => spec.scope === 'card' ? cardsInChat().map(card => ({ card })) : [place()];
        const made = control(spec, value => changeSettings(spec.scope, places(), { [spec.name]: value }));
        controls.push(made);
        return made.element;
    }

    const status = sidecarStatus();
    const cardTitle = el('legend');
    const forCard = el('fieldset', { class: 'stb-group' }, cardTitle,
        el('div', { class: 'stb-field' }, el('span', {}, t('route.label')), routeToggle(cardsInChat), el('p', { class: 'stb-hint' }, t('route.help'))));
    const forAll = el('fieldset', { class: 'stb-group' }, el('legend', {}, t('drawer.all')),
        field({ name: 'currency', scope: 'user', kind: 'choice', choices: ['USD', 'CNY'] }));

    async function refresh() {
        const names = cardsInChat().map(cardName).join(', ');
        cardTitle.textContent = names ? t('drawer.card', { names }) : t('drawer.noCard');
        const view = await readSettings(place()).catch(() => undefined);
        forAll.disabled = !view;
        forCard.disabled = !view || !names;
        if (view) controls.forEach(each => each.show(view));
    }

    settingChanges.addEventListener('change', refresh);
    on(['CHAT_CHANGED'], () => void refresh());
    new IntersectionObserver(([entry]) => entry.isIntersecting && refresh()).observe(status.line);
    document.querySelector('#extensions_settings2')?.append(el('div', { 'class': 'inline-drawer stb-drawer', 'data-bridge': 'drawer' },
        el('div', { class: 'inline-drawer-toggle inline-drawer-header' },
            el('b', {}, 'ST Bridge'), el('div', { class: 'inline-drawer-icon fa-solid fa-circle-chevron-down down' })),
        el('div', { class: 'inline-drawer-content' }, status.line, forCard, forAll, status.form)));
    refresh();
}
