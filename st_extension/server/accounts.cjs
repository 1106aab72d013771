// The name under which the sidecar files an account's data.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { bridgeHome } = require('./host.cjs');

/**
 * The handle, for the first account that had it. A handle is free again once its account is deleted, and whoever
 * takes it next must not be given the first one's stories.
 * @param {import('./host.cjs').User} user
 */
function filedName({ profile: { handle, created } }) {
    // That account cannot be deleted, and without accounts its date is that of SillyTavern's start.
    if (handle === 'default-user') return handle;
    const file = path.join(bridgeHome(), 'accounts', `${encodeURIComponent(handle)}.txt`);
    const first = fs.existsSync(file) ? fs.readFileSync(file, 'utf8').trim() : '';
    if (first) return first === String(created) ? handle : `${handle}~${created}`;
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, String(created));
    return handle;
}

module.exports = { filedName };
