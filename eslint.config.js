import js from '@eslint/js';
import globals from 'globals';

export default [
    { ignores: ['.venv/', '.work/', 'build/', 'dist/'] },
    js.configs.recommended,
    {
        rules: {
            'complexity': ['error', 15],
            'eqeqeq': ['error', 'smart'],
            'max-depth': ['error', 4],
            'max-lines-per-function': ['error', 80],
            'no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
            'no-var': 'error',
            'prefer-const': 'error',
        },
    },
    {
        files: ['**/*.js'],
        languageOptions: { globals: { ...globals.browser, SillyTavern: 'readonly', toastr: 'readonly', $: 'readonly' } },
    },
    {
        files: ['**/*.cjs'],
        languageOptions: { sourceType: 'commonjs', globals: globals.node },
    },
];
