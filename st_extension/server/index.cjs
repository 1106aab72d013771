// The entry for a clone or a zip in SillyTavern's plugins folder. No Python was recorded, so it builds its own.
'use strict';

module.exports = require('./plugin.cjs').createPlugin();
