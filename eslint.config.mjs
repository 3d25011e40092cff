import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';

const CORE = 'packages/core/src';
const LAYERS = ['transaction', 'pool', 'mysql'];

/** The layers do not import one another, and the driver and the tracer each have one importer. */
function importRules(folder) {
  const patterns = [];
  if (LAYERS.includes(folder)) {
    const others = [...LAYERS, 'database'].filter((other) => other !== folder);
    patterns.push({ regex: `^\\.\\./(${others.join('|')})/`, message: 'The layers meet only in database/.' });
  }
  if (folder !== 'mysql') patterns.push({ regex: '^mysql2', allowTypeImports: folder === 'database' });
  if (folder !== 'telemetry') patterns.push({ regex: '^@opentelemetry/' });
  return { files: [`${CORE}/${folder}/*.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

export default defineConfig(
  { ignores: ['**/dist', '.cache'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', varsIgnorePattern: '^_' }],
    },
  },
  {
    files: ['packages/*/src/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/no-floating-promises': 'error', '@typescript-eslint/no-misused-promises': 'error' },
  },
  [...LAYERS, 'database', 'guard', 'monitor', 'telemetry', '.'].map(importRules),
);
