// One control for each setting, with what it does and a way back to the default.

import { messageOf } from './api.js';
import { el, icon } from './dom.js';
import { toast } from './host.js';
import { t } from './words.js';

/**
 * @typedef {object} Field
 * @property {string} name The setting. Its label and help are `setting.<name>` and `setting.<name>.help`.
 * @property {import('./settings.js').Scope} scope
 * @property {'choice' | 'switch' | 'number' | 'text' | 'words'} kind
 * @property {string[]} [choices]
 * @property {string} [unset] What an empty box stands for.
 *
 * @typedef {{element: HTMLElement, show: (view: import('./settings.js').SettingsView) => void}} Control
 */

/**
 * @param {Field} field
 * @param {(value: unknown) => Promise<unknown>} save
 * @returns {Control}
 */
export function control(field, save) {
    const { name, scope, kind } = field;
    const input = inputFor(field);
    const store = (/** @type {unknown} */ value) => save(value).catch(error => toast('error', messageOf(error)));
    input.id = `stb-${scope}-${name}`;
    input.addEventListener('input', () => input.dataset.typing = 'yes');
    input.addEventListener('change', () => {
        delete input.dataset.typing;
        store(valueOf(input, kind));
    });
    const reset = el('button', { 'type': 'button', 'class': 'stb-icon', 'title': t('common.reset'), 'aria-label': t('common.reset'), 'click': () => store(null) }, icon('rotate-left'));
    const element = el('div', { 'class': `stb-field stb-${kind}`, 'data-setting': name, 'data-scope': scope },
        el('label', { for: input.id }, t(`setting.${name}`)), reset, input,
        el('p', { class: 'stb-hint' }, t(`setting.${name}.help`)));
    return {
        element,
        show(view) {
            const value = view.values[scope][name];
            reset.hidden = !view.changed[scope].includes(name);
            if (input === document.activeElement && input.dataset.typing) return;
            if (input instanceof HTMLInputElement && kind === 'switch') input.checked = value;
            else input.value = kind === 'words' ? value.join(', ') : value ?? '';
        },
    };
}

/** @param {Field} field */
function inputFor({ name, kind, choices = [], unset }) {
    if (kind === 'choice') {
        return el('select', { class: 'text_pole' }, ...choices.map(value => el('option', { value }, t(`setting.${name}.${value}`))));
    }
    if (kind === 'switch') return el('input', { type: 'checkbox' });
    if (kind === 'words') return el('textarea', { class: 'text_pole', rows: 3 });
    return el('input', { class: 'text_pole', type: kind, step: 'any', placeholder: unset && t(`common.${unset}`) });
}

/**
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} input
 * @param {Field['kind']} kind
 */
function valueOf(input, kind) {
    if (input instanceof HTMLInputElement && kind === 'switch') return input.checked;
    if (kind === 'words') return input.value.split(/[,，、\n]/).map(word => word.trim()).filter(Boolean);
    if (input.value.trim() === '') return null;
    return kind === 'number' ? Number(input.value) : input.value.trim();
}
