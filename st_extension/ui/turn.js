// Follows one generation from SillyTavern's interceptor to its finished request, and labels that request.

import { messageOf } from './api.js';
import { chatMessages, context, contextLimit, isServed, isServedSource, on, speakingCard, toast } from './host.js';
import { identifyChat, newId } from './identity.js';
import { builtPromptOf, wrapPromptBuilder } from './internals.js';
import { countLoreEdits } from './sources.js';
import { estimateTokens, lastBudget, reportStockTurns } from './stock.js';
import { prepare, stampMessages } from './story.js';
import { t } from './words.js';

/**
 * @typedef {import('./host.js').ChatMessage} ChatMessage
 * @typedef {{identifier: string, title?: string, message?: string, continued?: boolean, thought?: string}} Label
 *
 * @typedef {object} TurnFields
 * @property {string} id
 * @property {string} kind
 * @property {string} chat
 * @property {string} card
 * @property {ChatMessage[]} visible The messages that SillyTavern builds the history from.
 * @property {string} [down] Why the sidecar is not to be used.
 * @property {(Label | null)[]} [labels]
 * @property {string} [windowFrom] The id of the oldest message that the prompt may hold.
 * @property {any[]} [lore] The lorebook entries that fired.
 *
 * @typedef {TurnFields & import('./internals.js').Building} Turn
 */

const KINDS = ['swipe', 'regenerate', 'continue', 'impersonate', 'quiet'];
/** @type {Turn | undefined} */
let building;
/** @type {Map<string, Turn>} */
const claimed = new Map();
let canLabel = false;

export function followTurns() {
    const missing = wrapPromptBuilder(() => building, isServed, estimateTokens);
    canLabel = missing.length === 0;
    if (!canLabel) toast('warning', t('notice.changedTavern', { missing: missing.join(', ') }));
    Object.assign(globalThis, { stBridgeInterceptor: intercept });
    // The interceptor gets copies of the messages, so they must have their ids before it runs.
    on(['GENERATION_AFTER_COMMANDS', 'MESSAGE_SENT', 'MESSAGE_RECEIVED'], () => isServed() && stampMessages());
    on(['WORLD_INFO_ACTIVATED'], entries => building && (building.lore ??= entries));
    countLoreEdits();
    on(['CHAT_COMPLETION_SETTINGS_READY'], claim);
    on(['CHAT_CHANGED'], () => building = undefined);
}

/** The turn that a request was marked with. Each is handed out once. @param {string} id */
export function takeTurn(id) {
    const turn = claimed.get(id);
    claimed.delete(id);
    return turn;
}

/**
 * @param {ChatMessage[]} visible
 * @param {number} _contextSize
 * @param {unknown} _abort
 * @param {string} [type]
 */
async function intercept(visible, _contextSize, _abort, type) {
    building = undefined;
    if (!isServed()) return;
    stampMessages();
    const turn = newTurn(type, visible);
    try {
        const story = type === 'swipe' ? chatMessages().slice(0, -1) : chatMessages();
        const answer = turn.chat ? await prepare(story, { card: turn.card, context_limit: contextLimit() }) : undefined;
        turn.labelled = canLabel && Boolean(answer);
        turn.lifted = turn.labelled && answer.lift;
        if (turn.lifted) leaveOutBefore(turn.windowFrom = answer.window_from, visible);
        reportStockTurns();
    } catch (error) {
        turn.down = messageOf(error);
        turn.cap = lastBudget(turn.card);
    }
    building = turn;
}

/**
 * Older messages are flagged and not removed, since timed lore counts them and deep scans read them.
 * @param {string} id
 * @param {ChatMessage[]} visible
 */
function leaveOutBefore(id, visible) {
    const all = chatMessages().map(message => message.st_bridge_id);
    const older = new Set(all.slice(0, Math.max(all.indexOf(id), 0)));
    const ignore = context().symbols?.ignore;
    if (!ignore) visible.splice(0, visible.findLastIndex(message => older.has(message.st_bridge_id)) + 1);
    visible.forEach((message, at) => {
        // `extra` is shared with the saved chat.
        if (older.has(message.st_bridge_id)) visible[at] = { ...message, extra: { ...message.extra, [ignore]: true } };
    });
}

/** @param {string | undefined} type @param {ChatMessage[]} visible @returns {Turn} */
function newTurn(type, visible) {
    const kind = KINDS.find(each => each === type) ?? 'send';
    return { id: newId(), kind, chat: identifyChat().id, card: speakingCard(), visible, labelled: false };
}

/** Marks a finished request, so that the fetch wrapper knows it. @param {any} body */
function claim(body) {
    if (!isServedSource(body.chat_completion_source) || !Array.isArray(body.messages)) return;
    const built = body.messages.map(builtPromptOf).find(Boolean);
    // A raw generation, which extensions make at any moment, passes no interceptor.
    const isRaw = !building || (building.labelled && !building.built) || (body.type === 'quiet' && building.kind !== 'quiet');
    const turn = /** @type {Turn | undefined} */ (built?.building) ?? (isRaw ? undefined : building) ?? newTurn('quiet', []);
    if (turn === building) building = undefined;
    turn.labels = built && labelsFor(body.messages, built, turn);
    claimed.set(turn.id, turn);
    body.st_bridge_turn = turn.id;
}

/**
 * Other extensions may have added, changed or merged messages since the prompt was built.
 * @param {any[]} messages
 * @param {import('./internals.js').Built} built
 * @param {Turn} turn
 * @returns {(Label | null)[] | undefined} Nothing, if the chat's messages can no longer be told apart.
 */
function labelsFor(messages, built, turn) {
    const sameShape = messages.length === built.messages.length && messages.every((each, at) => each.role === built.messages[at].role);
    const positions = new Map(built.messages.map((message, at) => [message, at]));
    const origins = messages.map((message, at) => built.origins[positions.get(message) ?? (sameShape ? at : -1)]);
    const found = new Set(origins);
    if (built.origins.some(origin => origin.fromEnd !== undefined && !found.has(origin))) return undefined;

    const ignore = context().symbols?.ignore;
    const history = turn.visible.filter(message => !(ignore && message.extra?.[ignore]));
    return origins.map(origin => {
        if (!origin) return null;
        const { fromEnd, ...label } = origin;
        const message = fromEnd === undefined ? undefined : history.at(-1 - fromEnd);
        const reasoning = message?.extra?.reasoning;
        return { ...label, message: message?.st_bridge_id, thought: reasoning && message.mes.includes(reasoning) ? reasoning : undefined };
    });
}
