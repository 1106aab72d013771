// The entry for a clone or a zip in SillyTavern's plugins folder. Nothing was recorded, so it finds its own sidecar.
'use strict';

module.exports = require('./plugin.cjs').createPlugin();
