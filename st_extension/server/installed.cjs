// `st-bridge install` copies this file into SillyTavern's plugins folder, beside a record of where the package is.
// The plugin's code stays in the Python package, so that one upgrade renews both halves together.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

const record = JSON.parse(fs.readFileSync(path.join(__dirname, 'install.json'), 'utf8'));
if (!fs.existsSync(record.plugin)) {
    throw new Error(`ST Bridge is no longer at ${record.plugin}: run "st-bridge install" again.`);
}

module.exports = require(record.plugin).createPlugin(record);
