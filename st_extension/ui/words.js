// The interface's strings, in SillyTavern's language.

import { wantedLanguage } from './host.js';

const LANGUAGES = ['en'];

/** @param {string} language @returns {Promise<Record<string, string>>} */
const load = async language => (await fetch(new URL(`locales/${language}.json`, import.meta.url))).json();

export const language = LANGUAGES.find(each => each === wantedLanguage()) ?? 'en';
/** @type {Record<string, string>} */
const strings = Object.assign({}, ...await Promise.all([language, ...['costs', 'library', 'doctor', 'plugin', 'presets'].map(area => `en-${area}`)].map(load)));

/**
 * @param {string} key
 * @param {Record<string, string | number>} [values] What stands in for each `{name}`.
 */
export function t(key, values = {}) {
    return (strings[key] ?? key).replace(/\{(\w+)\}/g, (whole, name) => String(values[name] ?? whole));
}

/** @param {number} count */
export const number = count => count.toLocaleString(language);

/** @param {number | null} share */
export const percent = share => share === null ? '–' : share.toLocaleString(language, { style: 'percent', maximumFractionDigits: 1 });

/**
 * A turn costs a fraction of a cent, so small sums keep two significant digits.
 * @param {number | null} amount
 * @param {string} currency
 */
export function money(amount, currency) {
    if (amount === null) return t('cost.unknown');
    const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : {};
    return amount.toLocaleString(language, { style: 'currency', currency, currencyDisplay: 'narrowSymbol', ...digits });
}
