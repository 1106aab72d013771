// Copied into SillyTavern's extensions by the ST Bridge server plugin, which serves the real interface.
// Edits to the copy are overwritten at the next start.

const ENTRY = '/api/plugins/st-bridge/ui/index.js';

const NOT_LOADED = 'The server plugin is not running, so replies go out without it. '
    + '1. Run "st-bridge install" with your SillyTavern folder, or put the ST Bridge folder in its "plugins" folder. '
    + '2. Set "enableServerPlugins: true" in config.yaml. '
    + '3. Restart SillyTavern. '
    + 'If you meant to remove ST Bridge, delete it under Extensions > Manage extensions.';
const BROKEN = 'The interface failed to load, so replies go out without it. '
    + 'Reload the page; if that does not help, update ST Bridge and restart SillyTavern.';

try {
    await import(ENTRY);
} catch (error) {
    console.error('[ST Bridge]', error);
    const served = await fetch(ENTRY).then(response => response.ok, () => false);
    Reflect.get(globalThis, 'toastr').error(served ? BROKEN : NOT_LOADED, 'ST Bridge', {
        timeOut: 0,
        extendedTimeOut: 0,
        closeButton: true,
    });
}

export {};
