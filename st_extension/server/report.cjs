// What the plugin says in SillyTavern's console and to the browser.
'use strict';

/** @param {string} line */
function log(line) {
    console.log(`[ST Bridge] ${line}`);
}

/**
 * Only an error's message is ever shown: its other fields can hold a request, and so a key.
 * @param {unknown} error
 */
function reason(error) {
    return error instanceof Error ? error.message : String(error);
}

/** A request that is turned down, with a sentence for the player. */
class Refusal extends Error {
    /**
     * @param {number} status
     * @param {string} message
     */
    constructor(status, message) {
        super(message);
        this.status = status;
    }
}

module.exports = { log, reason, Refusal };
