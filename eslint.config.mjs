import js from '@eslint/js';
import nx from '@nx/eslint-plugin';
import reactHooks from 'eslint-plugin-react-hooks';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';
import oxlint from './.oxlintrc.json' with { type: 'json' };
// The server's modules. Each may import only those before it.
import modules from './libs/server/module-order.json' with { type: 'json' };

const mayImport = {
  contracts: [],
  'sdk-typescript': ['contracts'],
  client: ['contracts'],
  capacity: ['contracts'],
  runtimes: ['contracts'],
  ...Object.fromEntries(
    modules.map((name, at) => [
      name,
      ['contracts', 'capacity', ...modules.slice(0, at), ...(name === 'fleet' ? ['runtimes'] : [])],
    ]),
  ),
  server: ['contracts', ...modules],
  studio: ['contracts', 'client'],
  cli: ['contracts', 'client', 'capacity', 'sdk-typescript', 'server'],
};

// oxlint runs the rules that need types, in a tenth of the time. One that is missing from its list stays on here.
const leftToOxlint = Object.fromEntries(
  Object.keys(oxlint.rules).map((name) => [name.replace('typescript/', '@typescript-eslint/'), 'off']),
);

const ONE_WAY = 'Read with useApi, and change things with a Form, an ActionButton or useChange.';

export default defineConfig(
  { ignores: ['dist', '.nx', 'libs/server/platform/src/generated'] },
  js.configs.recommended,
  // Prettier decides where lines break, and breaks a chain before `[method](…)`.
  { rules: { 'no-unexpected-multiline': 'off' } },
  {
    files: ['**/*.{js,mjs}'],
    languageOptions: {
      globals: Object.fromEntries(Object.getOwnPropertyNames(globalThis).map((name) => [name, 'readonly'])),
    },
  },
  {
    files: ['**/*.{ts,tsx}'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { project: 'tsconfig.source.json', tsconfigRootDir: import.meta.dirname } },
    rules: {
      ...leftToOxlint,
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-confusing-void-expression': 'off',
      '@typescript-eslint/no-invalid-void-type': ['error', { allowAsThisParameter: true }],
      '@typescript-eslint/no-extraneous-class': ['error', { allowWithDecorator: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  {
    files: ['apps/studio/**/*.{ts,tsx}'],
    extends: [reactHooks.configs.flat.recommended],
    languageOptions: { parserOptions: { project: 'apps/studio/tsconfig.json' } },
  },
  {
    // Studio's `client` only reads. These are the other ways in which a change could go around `useChange`.
    files: ['apps/studio/src/**/*.{ts,tsx}'],
    ignores: ['apps/studio/src/api/{client,intent,use-change}.ts'],
    rules: {
      'no-restricted-globals': ['error', ...['fetch', 'XMLHttpRequest'].map((name) => ({ name, message: ONE_WAY }))],
      'no-restricted-syntax': [
        'error',
        ...[
          'NewExpression[callee.name="Intent"]',
          'ImportSpecifier[imported.name=/^(Client|useMutation)$/]',
          'MemberExpression[property.name=/^(fetch|sendBeacon)$/]',
          'JSXOpeningElement[name.name="form"] > JSXAttribute[name.name="action"]',
        ].map((selector) => ({ selector, message: ONE_WAY })),
      ],
    },
  },
  {
    // Tests carry no annotations, so the rules that need types cannot judge them.
    files: ['**/*.test.ts', 'test/**/*.ts', 'vitest.config.ts'],
    extends: [typescript.configs.disableTypeChecked],
    rules: { '@typescript-eslint/explicit-function-return-type': 'off' },
  },
  {
    files: ['{apps,libs}/**/*.{ts,tsx}'],
    plugins: { '@nx': nx },
    rules: {
      '@nx/enforce-module-boundaries': [
        'error',
        {
          depConstraints: Object.entries(mayImport).map(([sourceTag, onlyDependOnLibsWithTags]) => ({
            sourceTag,
            onlyDependOnLibsWithTags,
            ...(sourceTag === 'sdk-typescript' && { allowedExternalImports: ['vitest'] }),
          })),
        },
      ],
    },
  },
);
