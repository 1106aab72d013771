// ST Bridge's drawer among SillyTavern's extension settings: what most players need first, and the rest folded away.

import { button, el } from './dom.js';
import { control } from './fields.js';
import { compressionCosts, summaryProgress } from './history.js';
import { cardName, cardsInChat, on } from './host.js';
import { openInspector } from './inspector.js';
import { openStudio } from './memory.js';
import { routeToggle } from './route-toggle.js';
import { changeSettings, openPlace, readSettings, settingChanges } from './settings.js';
import { sharesControl } from './shares.js';
import { sidecarStatus } from './status.js';
import { t } from './words.js';

/** @typedef {import('./settings.js').Scope} Scope */

const EFFORTS = ['low', 'high', 'max'];
const THOUGHT_NUMBERS = ['as_is', 'sentences', 'characters', 'input', 'tokens', 'at_once', 'seconds', 'cap_minutes', 'cap_chat', 'cap_day'];
/** @type {import('./fields.js').Control[]} */
const controls = [];

/** @param {Scope} scope @param {string} name @returns {(value: unknown) => Promise<unknown>} */
const saver = (scope, name) => value =>
    changeSettings(scope, scope === 'card' ? cardsInChat().map(card => ({ card })) : [openPlace()], { [name]: value });

/** @param {import('./fields.js').Control} made */
function keep(made) {
    controls.push(made);
    return made.element;
}

/** @param {Scope} scope @returns {(name: string, kind: import('./fields.js').Field['kind'] | string[], unset?: string) => HTMLElement} */
const fieldsOf = scope => (name, kind, unset) =>
    keep(control(Array.isArray(kind) ? { name, scope, kind: 'choice', choices: kind } : { name, scope, kind, unset }, saver(scope, name)));

/** @param {string} name @param {...HTMLElement} children */
const section = (name, ...children) =>
    el('details', { 'class': 'stb-section', 'data-section': name }, el('summary', {}, t(`drawer.${name}`)), ...children);

function cardFields() {
    const field = fieldsOf('card');
    return [
        el('div', { class: 'stb-field' }, el('span', {}, t('route.label')), routeToggle(cardsInChat), el('p', { class: 'stb-hint' }, t('route.help'))),
        section('budget',
            field('rearrange', 'switch'), field('budget', 'number', 'automatic'), keep(sharesControl(saver('card', 'shares'))),
            field('compression', ['often', 'normal', 'rarely']), compressionCosts(),
            field('plot_words', 'words'), field('no_repeats', 'switch')),
        section('memory',
            ...['recall_tokens', 'memory_tokens', 'scene_messages', 'scene_cards', 'voice_samples'].map(name => field(name, 'number')),
            field('fading', 'switch'), field('model_tools', 'switch')),
        section('routing',
            field('threshold', 'number'), field('deep_share', 'number', 'unused'),
            field('deep_words', 'words'), field('fast_words', 'words'), field('deep_from_tokens', 'number', 'unused'), field('weigh_cache', 'switch'),
            field('deep_model', 'text', 'yourModel'), field('deep_effort', ['own', ...EFFORTS]),
            field('fast_model', 'text', 'yourModel'), field('fast_effort', ['off', ...EFFORTS])),
    ];
}

function userFields() {
    const field = fieldsOf('user');
    return [
        field('budget', 'number', 'automatic'),
        field('thought_mode', ['summary', 'keywords', 'full', 'hidden']),
        field('currency', ['USD', 'CNY']),
        section('thoughts',
            field('thought_open', ['newest', 'all', 'none']), field('thought_keywords', 'words'), field('thought_calls', 'switch'),
            ...THOUGHT_NUMBERS.map(name => field(`thought_${name}`, 'number'))),
        section('semantic', field('semantic', ['off', 'local', 'endpoint']), field('semantic_model', 'text')),
        section('sideCalls', field('side_calls', 'switch'), field('cheap_provider', ['chat', 'deepseek']), field('cheap_model', 'text', 'automatic')),
    ];
}

export function showDrawer() {
    const status = sidecarStatus();
    const cardTitle = el('legend');
    const forCard = el('fieldset', { class: 'stb-group' }, cardTitle, ...cardFields());
    const forAll = el('fieldset', { class: 'stb-group' }, el('legend', {}, t('drawer.all')), ...userFields());

    async function refresh() {
        const names = cardsInChat().map(cardName).join(', ');
        cardTitle.textContent = names ? t('drawer.card', { names }) : t('drawer.noCard');
        const view = await readSettings(openPlace()).catch(() => undefined);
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
        el('div', { class: 'inline-drawer-content' },
            status.line, el('div', { class: 'stb-actions' }, button(t('studio.title'), () => openStudio()), button(t('inspector.open'), openInspector)), summaryProgress(),
            forCard, forAll, status.form)));
    refresh();
}
