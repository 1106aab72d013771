// A sidecar that runs elsewhere: its address, where that is kept, and whether it answers.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { json } = require('node:stream/consumers');
const { call, tokenRefused } = require('./call.cjs');
const { log, reason, Refusal, say } = require('./report.cjs');

/**
 * @typedef {import('./managed.cjs').Address} Address
 * @typedef {import('./report.cjs').Health} Health
 */

const CHECK_LIMIT_MS = 5_000;

/**
 * @param {unknown} url
 * @param {unknown} token
 * @returns {Address}
 */
function parseAddress(url, token) {
    const parsed = typeof url === 'string' && /^\s*https?:\/\//i.test(url) ? parseUrl(url) : null;
    if (!parsed || parsed.username || parsed.password || parsed.search || parsed.hash) {
        throw new Refusal(say('plugin.badAddress'), 400);
    }
    if (typeof token !== 'string' || !/^[ -~]*$/.test(token.trim())) {
        throw new Refusal(say('plugin.badToken'), 400);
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
        const { url, token } = JSON.parse(new TextDecoder().decode(fs.readFileSync(file)));
        return parseAddress(url, token);
    } catch {
        log(`${file} could not be read and is set aside: enter the sidecar's address again.`);
        fs.rename(file, `${file}.damaged-${Date.now()}`, error => error && log(reason(error)));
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
    let why;
    try {
        const response = await call(new URL(`${url}/st/hello`), { token, user, signal: AbortSignal.timeout(CHECK_LIMIT_MS) });
        // Whatever else has taken the port may well answer 200 to anything.
        const hello = /** @type {any} */ (await json(response).catch(() => undefined));
        if (response.statusCode === 200 && hello?.version) return { state: 'ready' };
        why = tokenRefused(response) ? say('plugin.wrongToken') : say('plugin.notBridge', { status: response.statusCode ?? 0 });
    } catch (error) {
        why = unreachable(error);
    }
    return { state: 'down', why };
}

/** @param {unknown} error */
function unreachable(error) {
    return say('plugin.unreachable', { cause: reason(error) });
}

module.exports = { checkAddress, loadAddress, parseAddress, saveAddress, unreachable };
