// Keeps what the bridge knows of a reply with that reply's swipe, inside the chat file. So it survives a reload,
// a branch and an export, and the reasoning stays where SillyTavern itself would look for it.

import { chatMessages, context, on } from './host.js';
import { rememberBudget } from './stock.js';
import { textsOf } from './stream.js';

/**
 * @typedef {import('./host.js').ChatMessage} ChatMessage
 *
 * @typedef {object} Reply
 * @property {import('./turn.js').Turn} turn
 * @property {Record<string, any>} report What the sidecar has said of the turn.
 * @property {string} earlier The reasoning of the reply that this one continues.
 * @property {string} reasoning
 * @property {boolean} thinking
 * @property {ChatMessage} [message]
 */

/** Fires `message` when a message's record changes, `thought` when a reasoning has ended, `notice` for each of
 * the sidecar's notices, and `settled` when a call has been booked. */
export const replies = new EventTarget();
/** @type {Reply | undefined} */
let latest;

export function recordReplies() {
    on(['STREAM_TOKEN_RECEIVED'], () => record(chatMessages().at(-1)));
    on(['MESSAGE_RECEIVED'], index => record(chatMessages()[index]));
    // SillyTavern's own block, where reasoning is edited, knows nothing of what was stored behind its back.
    on(['CHARACTER_MESSAGE_RENDERED'], index => latest && keepsReasoning(latest) && context().updateReasoningUI?.(index));
    on(['CHAT_CHANGED'], () => latest = undefined);
    on(['GENERATION_AFTER_COMMANDS'], (type, _options, dryRun) => {
        if (dryRun || type === 'quiet') return;
        latest = undefined;
        // A new swipe starts with a copy of the last one's extras, whether or not it goes through the bridge.
        const last = chatMessages().at(-1);
        if (type === 'swipe' && last?.extra) delete last.extra.st_bridge;
    });
}

/** @param {ChatMessage} message */
export const isThinking = message => latest?.message === message && latest.thinking;

/**
 * @param {import('./turn.js').Turn} turn
 * @returns {import('./stream.js').Watcher}
 */
export function followReply(turn) {
    const earlier = turn.kind === 'continue' ? chatMessages().at(-1)?.extra?.reasoning ?? '' : '';
    /** @type {Reply} */
    const reply = { turn, report: {}, earlier, reasoning: '', thinking: false };
    const isAside = ['quiet', 'impersonate'].includes(turn.kind);
    if (!isAside) latest = reply;
    return {
        data(event) {
            const { reasoning } = textsOf(event);
            if (reasoning) {
                reply.reasoning += reasoning;
                reply.thinking = true;
            }
            Object.assign(reply.report, event.bridge);
            if (event.bridge?.route && !isAside) rememberBudget(turn.card, event.bridge.budget ?? undefined);
            for (const notice of event.bridge?.notices ?? []) emit('notice', notice);
            if (!event.bridge?.thought) return;
            reply.thinking = false;
            // A thought that nobody will see is not worth a summary.
            if (!isAside && (keepsReasoning(reply) || context().chatCompletionSettings.show_thoughts)) emit('thought', reply);
        },
        end() {
            reply.thinking = false;
            if (reply.message) announce(reply.message);
            emit('settled', reply);
        },
    };
}

/** SillyTavern stores reasoning itself while its own box is ticked, and drops it otherwise. @param {Reply} reply */
const keepsReasoning = ({ reasoning, report }) =>
    Boolean(reasoning) && ['deep', 'fast'].includes(report.route?.name) && !context().chatCompletionSettings.show_thoughts;

/** @param {ChatMessage | undefined} message */
function record(message) {
    if (!latest || !message || message.is_user || (latest.message ?? message) !== message) return;
    const { turn, report, earlier, reasoning } = latest;
    latest.message = message;
    const kept = keepsReasoning(latest) && { reasoning: earlier ? `${earlier}\n\n${reasoning}` : reasoning };
    // A continuation that did not think leaves the first part's thought in place.
    const thought = reasoning ? report.thought : message.extra?.st_bridge?.thought;
    updateSwipe(message, { st_bridge: { turn: turn.id, route: report.route, recalled: report.recalled || undefined, thought }, ...kept });
}

/**
 * SillyTavern keeps the shown swipe's extras twice, and copies either over the other.
 * @param {ChatMessage} message
 * @param {Record<string, unknown>} extras
 */
export function updateSwipe(message, extras) {
    Object.assign(message.extra ??= {}, extras);
    const info = message.swipe_info?.[message.swipe_id ?? 0];
    if (info) Object.assign(info.extra ??= {}, structuredClone(extras));
    announce(message);
}

/** @param {string} name @param {unknown} detail */
const emit = (name, detail) => replies.dispatchEvent(new CustomEvent(name, { detail }));

/** Has a message drawn again. @param {ChatMessage} message */
export const announce = message => emit('message', message);
