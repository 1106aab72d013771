// Shows the first-run note, and what the sidecar has to say about a turn.

import { messageOf } from './api.js';
import { button, el } from './dom.js';
import { answerCatchUp } from './history.js';
import { toast } from './host.js';
import { notify } from './muting.js';
import { replies } from './reply.js';
import { changeSettings, openPlace } from './settings.js';
import { showWelcome } from './welcome.js';
import { t } from './words.js';

const ANSWERS = /** @type {const} */ (['yes', 'no']);

/** Each question's answers, by its notice's code. @type {Record<string, (place: import('./settings.js').Place) => HTMLElement[]>} */
const QUESTIONS = {
    catch_up: place => ANSWERS.map(answer => button(t(`history.${answer}`), () => answerCatchUp(place, answer))),
    hidden: place => ANSWERS.map(answer => button(t(`hidden.${answer}`), () =>
        changeSettings('chat', [place], { remember_hidden: answer }).catch(error => toast('error', messageOf(error))))),
};

export function showNotices() {
    showWelcome();
    replies.addEventListener('notice', event => {
        const { code, text, level = 'warning' } = /** @type {CustomEvent} */ (event).detail;
        const answers = QUESTIONS[code]?.(openPlace());
        if (answers) toast('info', text, { stays: true })?.append(el('div', { 'class': 'stb-actions', 'data-bridge': code.replace('_', '-') }, ...answers));
        else notify(code, level, text);
    });
}
