// Shows what the sidecar has to say about a turn.

import { toast } from './host.js';

/** @param {{code: string, text: string}[]} notices */
export function showNotices(notices) {
    for (const notice of notices) toast('warning', notice.text);
}
