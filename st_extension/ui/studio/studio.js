// The memory studio. It knows nothing of SillyTavern, so the sidecar can serve it too.

import { el, failure, fill, hint, link } from '../dom.js';
import { number, sentences, t } from '../words.js';
import { manageTab } from './manage.js';
import { quote } from './parts.js';
import { changesTab, personaTab } from './persona.js';
import { factsTab, scenesTab, searchTab } from './records.js';

/**
 * @typedef {import('./parts.js').Cited} Cited
 *
 * @typedef {object} Surroundings
 * @property {(route: string, body: object) => Promise<any>} ask
 * @property {string} [chat] The chat that is open in SillyTavern. The rest only concern that one.
 * @property {(id: string) => number} [indexOf] A message's number there, or -1.
 * @property {(index: number) => unknown} [jump]
 * @property {() => unknown} [continueStory]
 */

const TABS = { persona: personaTab, changes: changesTab, facts: factsTab, scenes: scenesTab, search: searchTab, manage: manageTab };
const CONTEXT = 2;

export class Studio {
    /** @param {Surroundings} around @param {keyof typeof TABS} [tab] */
    constructor(around, tab = 'persona') {
        this.around = around;
        this.tab = tab;
        this.place = { chat: '', card: '' };
        this.asked = 0;
        this.pickers = el('div', { class: 'stb-row' });
        this.status = el('p', { class: 'stb-problem stb-said', role: 'status' });
        this.body = el('div', {}, hint(t('common.loading')));
        this.element = el('div', { 'class': 'stb-studio', 'data-bridge': 'memory' }, this.pickers, this.status, this.body);
        this.listChats(around.chat);
    }

    /** @param {string} [wanted] */
    async listChats(wanted) {
        /** @type {{id: string, name: string, card: string, messages: number}[] | undefined} */
        const chats = await this.around.ask('chats', {}).then(answer => answer.chats, error => fill(this.body, failure(error, () => this.listChats(wanted))));
        if (!chats) return;
        const chosen = chats.find(chat => chat.id === wanted) ?? chats[0];
        if (!chosen) {
            fill(this.pickers);
            fill(this.body, hint(t('studio.empty')));
            return;
        }
        const cards = el('select', { 'class': 'text_pole', 'name': 'card', 'aria-label': t('studio.character') },
            ...[...new Set(chats.map(chat => chat.card))].map(value => el('option', { value, selected: value === chosen.card }, value.replace(/\.png$/i, '') || t('studio.noCard'))));
        const ofCard = el('select', { 'class': 'text_pole', 'name': 'chat', 'aria-label': t('studio.chat') },
            ...chats.filter(chat => chat.card === chosen.card).map(chat => el('option', { value: chat.id, selected: chat === chosen }, chatLabel(chat))));
        cards.addEventListener('change', () => this.listChats(chats.find(chat => chat.card === cards.value)?.id));
        ofCard.addEventListener('change', () => this.listChats(ofCard.value));
        fill(this.pickers, cards, ofCard);
        this.place = { chat: chosen.id, card: chosen.card };
        await this.load();
    }

    /** @param {string} route @param {object} [body] */
    ask = (route, body) => this.around.ask(route, { ...this.place, ...body });

    /** @param {string} text */
    say = text => void (this.status.textContent = text);

    /** @param {string} route @param {object} [body] */
    change = async (route, body) => {
        this.say('');
        const answer = await this.ask(route, body).catch(error => this.say(error.message));
        // After a failure the boxes keep what was typed.
        if (answer) await (route === 'memory/erase' ? this.listChats() : this.load());
        return answer;
    };

    async load() {
        const mine = ++this.asked;
        const memory = await this.ask('memory').catch(error => error);
        if (mine !== this.asked) return;
        if (memory instanceof Error) fill(this.body, failure(memory, () => this.load()));
        else this.draw(memory);
    }

    /** @param {Cited} cited */
    indexOf = cited => this.place.chat === this.around.chat ? this.around.indexOf?.(cited.id) ?? -1 : -1;

    /** @param {Cited} cited */
    numberOf = cited => cited.message < 0 ? t('studio.earlier') : `#${this.indexOf(cited) < 0 ? cited.message : this.indexOf(cited)}`;

    /** Shows a message among its neighbours. @param {Cited} cited */
    open = async cited => {
        const read = await this.ask('tools/read', { message: cited.id, around: CONTEXT }).catch(error => this.say(error.message));
        if (!read) return;
        const { jump } = this.around;
        /** @type {() => void} */
        const back = () => reader.replaceWith(this.body);
        const reader = el('div', { 'data-reader': true },
            el('div', { class: 'stb-actions' }, link(t('studio.back'), back, 'back'), jump && this.indexOf(cited) >= 0 && link(t('studio.jump'), () => jump(this.indexOf(cited)), 'jump')),
            ...read.messages.map((/** @type {Cited} */ each) => el('div', { class: each.id === cited.id ? 'stb-chosen' : '' }, quote({ numberOf: this.numberOf, open: next => (back(), this.open(next)) }, each))));
        this.body.replaceWith(reader);
        reader.querySelector('.stb-chosen')?.scrollIntoView({ block: 'nearest' });
    };

    /** @param {any} memory */
    draw(memory) {
        const { ask, change, numberOf, open, say } = this;
        const continueStory = this.place.chat === this.around.chat ? this.around.continueStory : undefined;
        const waiting = memory.cast.flatMap((/** @type {any} */ each) => each.proposals).filter((/** @type {any} */ each) => each.status === 'waiting').length;
        const tabs = /** @type {(keyof typeof TABS)[]} */ (Object.keys(TABS)).map(name => el('button', {
            'type': 'button', 'class': 'menu_button', 'data-tab': name, 'name': `tab:${name}`, 'aria-pressed': String(name === this.tab),
            'click': () => (this.tab = name, this.say(''), this.load()),
        }, t(`studio.tab.${name}`), name === 'changes' && waiting > 0 && ` (${waiting})`));
        this.element.querySelector('[data-reader]')?.replaceWith(this.body);
        keepingPlace(this.body, () => fill(this.body, ...figures(memory.figures), el('div', { class: 'stb-toggle stb-tabs' }, ...tabs),
            ...TABS[this.tab]({ memory, ask, change, numberOf, open, say, continueStory })));
    }
}

/** @param {any} given */
function figures({ messages, prologue, summarised, original_tokens: original, memory_tokens: kept, indexed, embedded, problems }) {
    const ratio = { summarised: number(summarised), original: number(original), kept: number(kept), ratio: (original / (kept || 1)).toFixed(1) };
    const parts = [
        t('studio.messages', { messages: number(messages) }),
        prologue > 0 && t('studio.prologue', { prologue: number(prologue) }),
        t(kept ? 'studio.ratio' : 'studio.noRatio', ratio),
        kept > 0 && indexed < summarised && t('studio.indexing', { done: number(indexed) }),
        embedded !== null && embedded < summarised && t('studio.embedding', { done: number(embedded) }),
    ];
    return [
        el('p', { 'class': 'stb-hint', 'data-figures': true }, sentences(parts)),
        ...problems.map((/** @type {string} */ problem) => el('p', { class: 'stb-problem' }, problem)),
    ];
}

/**
 * Saving one box redraws them all, while the player may already be typing in the next.
 * @param {HTMLElement} parent
 * @param {() => void} redraw
 */
function keepingPlace(parent, redraw) {
    const opened = new Map([...parent.querySelectorAll('details')].map(each => [each.dataset.keep, each.open]));
    const active = /** @type {HTMLInputElement} */ (document.activeElement);
    const pathOf = (/** @type {Element} */ each) => `${each.closest('details')?.dataset.keep}/${each.getAttribute('name')}`;
    const path = parent.contains(active) && active.name ? pathOf(active) : '';
    redraw();
    parent.querySelectorAll('details').forEach(each => each.open = opened.get(each.dataset.keep) ?? each.open);
    const twin = /** @type {HTMLElement | undefined} */ ([...parent.querySelectorAll('[name]')].find(each => pathOf(each) === path));
    if (twin && active instanceof HTMLTextAreaElement && active.value !== active.defaultValue) twin.replaceWith(active);
    (active.isConnected ? active : twin)?.focus({ preventScroll: true });
}

/**
 * SillyTavern starts a chat's name with the character's, which the picker beside this one already shows.
 * @param {{id: string, name: string, card: string, messages: number}} chat
 */
function chatLabel({ id, name, card, messages }) {
    const prefix = `${card.replace(/\.png$/i, '')} - `;
    return `${(name.startsWith(prefix) ? name.slice(prefix.length) : name) || id} (${number(messages)})`;
}
