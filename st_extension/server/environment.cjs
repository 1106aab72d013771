// The Python environment that a clone or a zip builds for itself.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { launch } = require('./child.cjs');
const { log, Refusal, say } = require('./report.cjs');

/** @typedef {(progress: import('./report.cjs').Sentence) => void} OnProgress */

const WINDOWS = process.platform === 'win32';
const PROJECT = path.resolve(__dirname, '..', '..');
const VENV = path.join(PROJECT, '.work', 'plugin-venv');
const VENV_PYTHON = WINDOWS ? path.join(VENV, 'Scripts', 'python.exe') : path.join(VENV, 'bin', 'python');
const STAMP = path.join(VENV, 'built-for.txt');

// The numbered names find a newer Python that was installed beside an old system one.
const CANDIDATES = WINDOWS
    ? [['py', '-3'], ['python3'], ['python']]
    : [['python3'], ['python'], ['python3.14'], ['python3.13'], ['python3.12'], ['python3.11']];
const NEW_ENOUGH = 'import sys; sys.exit(sys.version_info < (3, 11))';

/**
 * Gives the environment's Python, first building or updating the environment if it needs that.
 * @param {OnProgress} onProgress
 * @param {AbortSignal} signal
 * @returns {Promise<string>} Rejects with a sentence that says what to do.
 */
async function prepareEnvironment(onProgress, signal) {
    const wanted = requirements();
    // A system upgrade can take away the Python that an environment was made from.
    const usable = await succeeds([VENV_PYTHON, '-c', `import pip; ${NEW_ENOUGH}`], signal);
    if (usable && fs.existsSync(STAMP) && fs.readFileSync(STAMP, 'utf8') === wanted) return VENV_PYTHON;

    if (!usable) {
        onProgress(say('plugin.creatingEnvironment'));
        await createEnvironment(signal);
    }
    onProgress(say('plugin.installingPackages'));
    await installPackages(onProgress, signal);
    makeLinkRelative();
    fs.writeFileSync(STAMP, wanted);
    return VENV_PYTHON;
}

/** What the environment depends on: where the code is, and its list of dependencies. */
function requirements() {
    const project = fs.readFileSync(path.join(PROJECT, 'pyproject.toml'), 'utf8');
    return `${PROJECT}\n${project.match(/^dependencies = \[.*?^\]/ms)?.[0] ?? project}`;
}

/**
 * @param {string[]} command
 * @param {AbortSignal} signal
 */
async function succeeds(command, signal) {
    signal.throwIfAborted();
    return await launch(command, { signal, timeout: 30_000 }).ended === null;
}

/** @param {AbortSignal} signal */
async function findPython(signal) {
    for (const candidate of CANDIDATES) {
        if (await succeeds([...candidate, '-c', NEW_ENOUGH], signal)) return candidate;
    }
    throw new Refusal(say('plugin.noPython'));
}

/** @param {AbortSignal} signal */
async function createEnvironment(signal) {
    const command = [...await findPython(signal), '-m', 'venv', '--clear', VENV];
    const failure = await launch(command, { signal, onOutput: log, onError: log }).ended;
    if (failure) throw new Refusal(say('plugin.noEnvironment', { cause: failure, folder: PROJECT }));
}

/**
 * @param {OnProgress} onProgress
 * @param {AbortSignal} signal
 */
async function installPackages(onProgress, signal) {
    /** @param {string} line */
    const onOutput = line => {
        const name = line.match(/^Collecting ([\w.-]+)/)?.[1];
        if (name) onProgress(say('plugin.fetchingPackage', { name }));
        else if (line.startsWith('Installing collected')) onProgress(say('plugin.unpackingPackages'));
    };
    let firstError = '';
    /** @param {string} line */
    const onError = line => {
        log(line);
        // pip names the cause first and ends on general advice.
        firstError ||= line.match(/^\s*error: (.+)/i)?.[1] ?? '';
    };
    // Editable, so that after a git pull the code that runs is the clone's.
    const pip = [VENV_PYTHON, '-m', 'pip', 'install', '--no-input', '--disable-pip-version-check', '-e', PROJECT];
    const failure = await launch(pip, { signal, onOutput, onError }).ended;
    if (failure) throw new Refusal(say('plugin.noPackages', { cause: firstError || failure }));
}

/**
 * pip leaves the project's path in a .pth file, in UTF-8. Python 3.11 reads that in the system's code page, so on
 * Windows a folder named in Chinese would break the environment. A relative path is all ASCII.
 */
function makeLinkRelative() {
    const lib = path.join(VENV, WINDOWS ? 'Lib' : 'lib');
    const packages = path.join(lib, ...WINDOWS ? [] : fs.readdirSync(lib).filter(name => name.startsWith('py')).slice(0, 1), 'site-packages');
    for (const name of fs.readdirSync(packages).filter(each => each.endsWith('st_bridge.pth'))) {
        fs.writeFileSync(path.join(packages, name), `${path.relative(packages, PROJECT)}\n`);
    }
}

module.exports = { prepareEnvironment, PROJECT };
