import { readFileSync } from 'node:fs';
import { ESLint } from 'eslint';
import { expect, test } from 'vitest';

const eslint = new ESLint();

test.each([
  ['core/src/text.ts', "import type { Config } from './config.js';", 'imports/no-cycle'],
  ['core/src/mysql/lexer.ts', "export { effectsOf } from './classifier.js';", 'imports/no-cycle'],
  ['orm-adapter/src/index.ts', "export { text } from '../../core/dist/adapter/index.js';", 'imports/no-reaching-in'],
  ['cli/src/output.ts', "export { quoted } from '../../core/src/text.js';", 'imports/no-reaching-in'],
  ['cli/src/output.ts', "export { quoted } from '@txbound/core/dist/text.js';", 'no-restricted-imports'],
  ['core/src/context/frame.ts', "export type { Tag } from '../mysql/tag.js';", 'no-restricted-imports'],
])(
  'lint refuses %s with %s',
  async (file, line, rule) => {
    const filePath = `packages/${file}`;
    const [{ messages }] = await eslint.lintText(`${line}\n${readFileSync(filePath, 'utf8')}`, { filePath });
    expect(messages.map(({ ruleId }) => ruleId)).toContain(rule);
  },
  120_000,
);
