// A sidecar that runs elsewhere: its address, where that is kept, and whether it answers.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { call, tokenRefused } = require('./call.cjs');
const { log, reason, Refusal } = require('./report.cjs');

/**
 * @typedef {import('./managed.cjs').Address} Address
 * @typedef {import('./managed.cjs').Health} Health
 */

const CHECK_LIMIT_MS = 5_000;
const WRONG_TOKEN = 'The sidecar refused the token: an admin must enter the one it runs with (its ST_BRIDGE_TOKEN).';

/**
 * @param {unknown} url
 * @param {unknown} token
 * @returns {Address}
 */
function parseAddress(url, token) {
    const parsed = typeof url === 'string' && /^\s*https?:\/\//i.test(url) ? parseUrl(url) : null;
    if (!parsed || parsed.username || parsed.password || parsed.search || parsed.hash) {
        throw new Refusal(400, 'The sidecar\'s address must look like http://192.168.1.20:8080, with no password in it.');
    }
    if (typeof token !== 'string' || !/^[ -~]*$/.test(token.trim())) {
        throw new Refusal(400, 'The sidecar\'s token may hold only ASCII letters, digits and punctuation: copy it again.');
    }
    return { url: parsed.origin + parsed.pathname.replace(/\/+$/, ''), token: token.trim() };
}

/** @param {string} text */
function parseUrl(text) {
    try {
        return new URL(text);
    } catch {
        return null;
    }
}

/** @param {string} home */
function addressFile(home) {
    return path.join(home, 'outside-sidecar.json');
}

/**
 * @param {string} home
 * @returns {Address | null}
 */
function loadAddress(home) {
    const file = addressFile(home);
    if (!fs.existsSync(file)) return null;
    try {
        const { url, token } = JSON.parse(fs.readFileSync(file, 'utf8'));
        return parseAddress(url, token);
    } catch {
        log(`${file} could not be read and is ignored: enter the sidecar's address again.`);
        return null;
    }
}

/**
 * @param {string} home
 * @param {Address | null} address
 */
function saveAddress(home, address) {
    if (!address) {
        fs.rmSync(addressFile(home), { force: true });
        return;
    }
    fs.mkdirSync(home, { recursive: true });
    fs.writeFileSync(addressFile(home), JSON.stringify(address), { mode: 0o600 });
}

/**
 * Asks a route that needs the token, so that a wrong one shows before the first turn.
 * @param {Address} address
 * @param {string} user
 * @returns {Promise<Health>}
 */
async function checkAddress({ url, token }, user) {
    let detail;
    try {
        const response = await call(new URL(`${url}/st/hello`), { token, user, signal: AbortSignal.timeout(CHECK_LIMIT_MS) });
        response.destroy();
        if (response.statusCode === 200) return { state: 'ready', detail: '' };
        detail = tokenRefused(response)
            ? WRONG_TOKEN
            : `What answers at the sidecar's address is not ST Bridge (HTTP ${response.statusCode}): check the address.`;
    } catch (error) {
        detail = unreachable(error);
    }
    return { state: 'down', detail };
}

/** @param {unknown} error */
function unreachable(error) {
    return `The sidecar could not be reached (${reason(error)}): check that it is running and that its address is right.`;
}

module.exports = { checkAddress, loadAddress, parseAddress, saveAddress, unreachable, WRONG_TOKEN };
