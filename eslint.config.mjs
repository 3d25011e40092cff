import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import typescript from 'typescript-eslint';
import imports from './scripts/import-rules.mjs';

const CORE = 'packages/core/src';

/** The globals that a test runner's fake timers replace. */
const FAKED = ['performance', 'setTimeout', 'clearTimeout', 'setInterval', 'setImmediate', 'queueMicrotask'];

/** The folders of core that each one may import. */
const LAYERS = {
  context: [],
  observe: ['context'],
  transaction: ['context', 'observe'],
  pool: ['context', 'observe'],
  mysql: ['context', 'observe'],
  guard: ['context', 'observe', 'transaction'],
  database: ['context', 'observe', 'transaction', 'pool', 'mysql', 'guard'],
  testing: ['context', 'observe', 'transaction', 'mysql', 'database'],
  adapter: ['context', 'observe', 'transaction', 'pool', 'mysql', 'database'],
};

/** The driver and the tracer also have one importer each. */
function layerRules([folder, allowed]) {
  const others = Object.keys(LAYERS).filter((other) => other !== folder && !allowed.includes(other));
  const patterns = [
    { regex: `^(\\.\\./)+(${others.join('|')})/`, message: 'See docs/architecture.md for the layers.' },
  ];
  if (folder !== 'mysql') patterns.push({ regex: '^mysql2', allowTypeImports: folder === 'database' });
  if (folder !== 'observe') patterns.push({ regex: '^@opentelemetry/' });
  return { files: [`${CORE}/${folder}/**/*.ts`], rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

export default defineConfig(
  { ignores: ['**/dist', '.cache'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    plugins: { imports },
    rules: {
      'imports/no-cycle': 'error',
      'imports/no-reaching-in': 'error',
      'no-restricted-imports': ['error', { patterns: [{ regex: '^(@txbound/[^/]+|txbound)/.*\\b(dist|src)/' }] }],
      'no-undef': 'off',
      '@typescript-eslint/no-empty-object-type': ['error', { allowWithName: '^FrameScope$' }],
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', varsIgnorePattern: '^_' }],
    },
  },
  {
    files: ['packages/*/src/**/*.ts'],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { '@typescript-eslint/no-floating-promises': 'error', '@typescript-eslint/no-misused-promises': 'error' },
  },
  Object.entries(LAYERS).map(layerRules),
  {
    files: [`${CORE}/**/*.ts`],
    rules: {
      'no-restricted-globals': ['error', ...FAKED.map((name) => ({ name, message: 'Import it from clock.ts.' }))],
    },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
);
