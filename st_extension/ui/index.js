// ST Bridge in the page. It labels prompts and draws panels; every decision is the sidecar's.

import { showCosts } from './cost-panel.js';
import { el } from './dom.js';
import { showDrawer } from './drawer.js';
import { recordReplies } from './reply.js';
import { offerRoutes } from './route-toggle.js';
import { followRenames } from './settings.js';
import { showThoughts } from './thought-panel.js';
import { rerouteTurns } from './transport.js';
import { followTurns } from './turn.js';

document.head.append(el('link', { rel: 'stylesheet', href: new URL('style.css', import.meta.url).href }));

followTurns();
rerouteTurns();
recordReplies();
followRenames();

showThoughts();
showCosts();
showDrawer();
offerRoutes();
