// Shows what the sidecar has to say about a turn.

import { button, el } from './dom.js';
import { answerCatchUp } from './history.js';
import { toast } from './host.js';
import { replies } from './reply.js';
import { openPlace } from './settings.js';
import { t } from './words.js';

const JUST_NEWS = ['first_chapter', 'budget_grew', 'moved_lines', 'rewrite_waits', 'repeat', 'card_repeats'];

export function showNotices() {
    replies.addEventListener('notice', event => {
        const { code, text } = /** @type {CustomEvent} */ (event).detail;
        if (code !== 'catch_up') {
            toast(JUST_NEWS.includes(code) ? 'info' : 'warning', text);
            return;
        }
        const place = openPlace();
        toast('info', text, { stays: true })?.append(el('div', { 'class': 'stb-actions', 'data-bridge': 'catch-up' },
            button(t('history.yes'), () => answerCatchUp(place, 'yes')),
            button(t('history.no'), () => answerCatchUp(place, 'no'))));
    });
}
