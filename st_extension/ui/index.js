// ST Bridge in the page. It labels prompts and draws panels; every decision is the sidecar's.

import { paintBadge } from './badge.js';
import { showCosts } from './cost-panel.js';
import { el } from './dom.js';
import { showDrawer } from './drawer.js';
import { tellCopiesApart } from './identity.js';
import { offerMemory } from './memory.js';
import { decorateMessages } from './messages.js';
import { showNotices } from './notices.js';
import { paintPin, paintRecalled } from './pins.js';
import { recordReplies } from './reply.js';
import { offerRoutes } from './route-toggle.js';
import { followSettings } from './settings.js';
import { offerThinkOnce } from './think-once.js';
import { paintThought } from './thought-panel.js';
import { summariseThoughts } from './thoughts.js';
import { rerouteTurns } from './transport.js';
import { followTurns } from './turn.js';

for (const sheet of ['style.css', 'studio/studio.css']) {
    document.head.append(el('link', { rel: 'stylesheet', href: new URL(sheet, import.meta.url).href }));
}

tellCopiesApart();
followTurns();
rerouteTurns();
recordReplies();
followSettings();
summariseThoughts();

decorateMessages([paintThought, paintBadge, paintRecalled, paintPin]);
showNotices();
showCosts();
showDrawer();
offerRoutes();
offerThinkOnce();
offerMemory();
