// The panel above a reply that thought: live while the model thinks, then an extract with the whole one click away.

import { el, fill, icon } from './dom.js';
import { chatMessages, markdown, on } from './host.js';
import { isThinking, replies, updateSwipe } from './reply.js';
import { t } from './words.js';

/** @typedef {import('./host.js').ChatMessage} ChatMessage */

const LIVE_CHARACTERS = 600;
/** What each panel shows, so that it is redrawn only when that changes. @type {WeakMap<Element, string>} */
const shown = new WeakMap();

export function showThoughts() {
    on(['CHAT_CHANGED', 'MORE_MESSAGES_LOADED', 'MESSAGE_DELETED', 'MESSAGE_SWIPE_DELETED'], paintAll);
    on(['CHARACTER_MESSAGE_RENDERED', 'MESSAGE_SWIPED', 'MESSAGE_UPDATED'], index => paint(Number(index)));
    on(['MESSAGE_REASONING_EDITED', 'MESSAGE_REASONING_DELETED'], index => {
        const message = chatMessages()[index];
        updateSwipe(message, { st_bridge: { ...message.extra?.st_bridge, thought: undefined } });
    });
    replies.addEventListener('message', event => paint(chatMessages().lastIndexOf(/** @type {CustomEvent} */ (event).detail)));
    // Some commands redraw the chat, and a failed swipe springs back, with no event.
    new MutationObserver(paintAll).observe(/** @type {Element} */ (document.querySelector('#chat')), { childList: true });
    on(['GENERATION_ENDED'], () => setTimeout(paintAll, 500));
    paintAll();
}

function paintAll() {
    document.querySelectorAll('#chat .mes').forEach(block => paintBlock(block));
}

/** @param {number} index */
function paint(index) {
    const block = document.querySelector(`#chat .mes[mesid="${index}"]`);
    if (block) paintBlock(block);
}

/** @param {Element} block */
function paintBlock(block) {
    const message = chatMessages()[Number(block.getAttribute('mesid'))];
    let panel = block.querySelector('[data-bridge="thought"]');
    const reasoning = reasoningOf(message);
    if (!reasoning) {
        panel?.remove();
        return;
    }
    if (!panel) {
        panel = el('details', { 'class': 'stb-thought', 'data-bridge': 'thought', 'open': true });
        // Right before SillyTavern's own reasoning block, which the style sheet then hides.
        block.querySelector('.mes_reasoning_details, .mes_text')?.before(panel);
    }
    const live = isThinking(message);
    const extract = String(message.extra?.st_bridge?.thought?.extract ?? '');
    const state = [live, message.swipe_id, reasoning.length, reasoning.slice(-40), extract].join('|');
    if (shown.get(panel) === state) return;
    shown.set(panel, state);
    panel.classList.toggle('stb-live', live);
    if (live) drawLive(panel, reasoning);
    else fill(panel, heading(t('thought.title')), ...finished(reasoning, extract));
}

/** @param {ChatMessage | undefined} message */
function reasoningOf(message) {
    // While a new swipe is awaited, the message still holds the last one's extras.
    const awaited = message?.swipes && (message.swipe_id ?? 0) >= message.swipes.length;
    return awaited || message?.is_user ? '' : String(message?.extra?.reasoning ?? '').trim();
}

/** @param {string} title */
const heading = title => el('summary', {}, icon('brain'), el('span', {}, title));

/** The heading is kept between chunks, or a click on it would be lost. @param {Element} panel @param {string} reasoning */
function drawLive(panel, reasoning) {
    if (!panel.querySelector('.stb-ticker')) fill(panel, heading(t('thought.live')), el('div', { class: 'stb-ticker' }));
    panel.querySelector('.stb-ticker')?.replaceChildren(el('div', {}, reasoning.slice(-LIVE_CHARACTERS)));
}

/** @param {string} reasoning @param {string} extract */
function finished(reasoning, extract) {
    const whole = el('div', { class: 'stb-prose stb-whole' });
    const toggle = () => whole.hasChildNodes() || whole.append(markdown(reasoning));
    return [
        // A thought that was stopped, or came without the bridge, has no extract: its first lines stand in.
        el('div', { class: `stb-prose stb-extract ${extract ? '' : 'stb-clipped'}` }, markdown(extract || reasoning.slice(0, LIVE_CHARACTERS))),
        el('details', { class: 'stb-full', toggle }, el('summary', {}, t('thought.full')), whole),
    ];
}
