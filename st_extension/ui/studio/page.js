// The studio as a page of its own, served by the sidecar.

import { el, fill } from '../dom.js';
import { language, t } from '../words.js';
import { Studio } from './studio.js';

const users = el('select', { 'class': 'text_pole', 'aria-label': t('studio.user') });
const holder = el('div');

/** @param {string} route @param {object} body */
async function ask(route, body) {
    const headers = { 'Content-Type': 'application/json', 'X-Bridge-Language': language, 'X-Bridge-User': encodeURIComponent(users.value) };
    const answer = await fetch(`api/${route}`, { method: 'POST', headers, body: JSON.stringify(body) })
        .then(response => response.json(), () => ({ error: { message: t('studio.stopped') } }));
    if (answer.error) throw new Error(answer.error.message);
    return answer;
}

const show = () => fill(holder, new Studio({ ask }).element);

document.title = t('studio.title');
document.body.append(users, holder);
users.addEventListener('change', show);
try {
    /** @type {string[]} */
    const names = (await ask('users', {})).users;
    fill(users, ...names.map(value => el('option', { value }, value)));
    users.hidden = names.length < 2;
    if (names.length) show();
    else fill(holder, el('h3', {}, t('studio.title')), t('studio.empty'));
} catch (error) {
    fill(holder, /** @type {Error} */ (error).message);
}
