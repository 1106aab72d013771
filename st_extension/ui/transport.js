// Sends marked requests to the sidecar in place of SillyTavern's own server. Every other request is left alone.

import { messageOf, request } from './api.js';
import { withinCaps } from './costs/consent.js';
import { context, contextLimit } from './host.js';
import { followReply } from './reply.js';
import { describeSources } from './sources.js';
import { sendStock } from './stock.js';
import { watch } from './stream.js';
import { arm, isArmed } from './think-once.js';
import { takeTurn } from './turn.js';

const GENERATE = '/api/backends/chat-completions/generate';

export function rerouteTurns() {
    const original = globalThis.fetch;
    globalThis.fetch = (input, init) => {
        const marked = input === GENERATE && typeof init?.body === 'string' && init.body.includes('"st_bridge_turn"');
        if (!marked) return original(input, init);
        const { st_bridge_turn: id, ...body } = JSON.parse(String(init.body));
        const turn = takeTurn(id);
        const stock = (/** @type {unknown} */ stockBody) => original(input, { ...init, body: JSON.stringify(stockBody) });
        return turn ? send(turn, body, stock, init.signal) : stock(body);
    };
}

/**
 * @param {import('./turn.js').Turn} turn
 * @param {any} body
 * @param {(body: unknown) => Promise<Response>} stock
 * @param {AbortSignal | null | undefined} signal
 */
async function send(turn, body, stock, signal) {
    const sources = turn.built && await describeSources(turn.lore ?? [], turn.windowFrom ?? '').catch(error => void (turn.down = messageOf(error)));
    if (turn.down) return sendStock(turn, body, stock);
    const { powerUserSettings, chatCompletionSettings, substituteParams } = context();
    const { prefix = '<think>', suffix = '</think>' } = powerUserSettings?.reasoning ?? {};
    const thinkOnce = isArmed() && !['quiet', 'impersonate'].includes(turn.kind);
    const response = await withinCaps(turn, () => request('/api/generate', {
        request: body,
        turn: turn.id,
        kind: turn.kind,
        chat: turn.chat,
        card: turn.card,
        labels: turn.labels,
        thought_marks: [substituteParams(prefix), substituteParams(suffix)],
        squash: turn.labelled && chatCompletionSettings.squash_system_messages,
        lifted: turn.lifted,
        context_limit: contextLimit(),
        sources,
        think_once: thinkOnce,
    }, signal));
    turn.down = await whyUnsent(response);
    if (turn.down) return sendStock(turn, body, stock);
    if (thinkOnce && response.ok) arm(false);
    return response.ok ? watch(response, Boolean(body.stream), followReply(turn)) : response;
}

/**
 * @param {Response} response
 * @returns {Promise<string | undefined>} The reason, only if the plugin or the sidecar vouches that nothing was billed.
 */
async function whyUnsent(response) {
    const error = response.ok ? undefined : (await response.clone().json().catch(() => undefined))?.error;
    return response.headers.get('X-Bridge-Down') === 'unsent' || error?.unsent ? error?.message : undefined;
}
