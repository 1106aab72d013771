// ST Bridge's drawer among SillyTavern's extension settings: what most players need first, and the rest folded away.

import { ask } from './api.js';
import { bindingEditors } from './binding.js';
import { doctorButton } from './doctor.js';
import { button, el, folded } from './dom.js';
import { plainEditor } from './fields.js';
import { compressionCosts, summaryProgress } from './history.js';
import { cardName, cardsInChat, context, on } from './host.js';
import { openInspector } from './inspector.js';
import { openStudio } from './memory.js';
import { mutedNotices } from './muting.js';
import { routeToggle } from './route-toggle.js';
import { changeSettings, settingChanges } from './settings.js';
import { SettingsForm } from './settings-form.js';
import { sidecarStatus } from './status.js';
import { t } from './words.js';

export function showDrawer() {
    const status = sidecarStatus();
    /** @type {SettingsForm} */
    const form = new SettingsForm({
        ask,
        cards: () => cardsInChat().map(card => ({ card, name: cardName(card) })),
        change: changeSettings,
        editors: {
            ...bindingEditors({ ask, hostTools: () => context().ToolManager.tools, openLibrary: () => openStudio('library') }),
            route: (_field, save) => routeToggle(() => form.scope === 'card' ? cardsInChat() : [''], save),
            compression: (field, save) => ({ ...plainEditor(field, save), more: [compressionCosts()] }),
        },
    });
    const actions = el('div', { class: 'stb-actions' },
        button(t('studio.title'), () => openStudio()),
        button(t('library.title'), () => openStudio('library')),
        button(t('inspector.open'), openInspector),
        doctorButton());

    settingChanges.addEventListener('change', form.refresh);
    on(['CHAT_CHANGED', 'GROUP_UPDATED'], () => void form.refresh());
    new IntersectionObserver(([entry]) => entry.isIntersecting && form.refresh()).observe(status.line);
    document.querySelector('#extensions_settings2')?.append(el('div', { 'class': 'inline-drawer stb-drawer', 'data-bridge': 'drawer' },
        el('div', { class: 'inline-drawer-toggle inline-drawer-header' },
            el('b', {}, 'ST Bridge'),
            el('div', { 'class': 'inline-drawer-icon fa-solid fa-circle-chevron-down down', 'role': 'button', 'tabindex': 0, 'aria-label': t('drawer.open') })),
        el('div', { class: 'inline-drawer-content' },
            status.line, actions, summaryProgress(), form.element,
            folded(t('drawer.notices'), [mutedNotices()], 'notices'), status.form)));
    form.refresh();
}
