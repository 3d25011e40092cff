import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

const usage = readFileSync(join(import.meta.dirname, 'typed/usage.ts'), 'utf8');

test.each(['mts', 'cts'])("each factory has its library's types, in a .%s file", { timeout: 120_000 }, (extension) => {
  const path = join(import.meta.dirname, `typed/usage.${extension}`);
  const options = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    types: ['node'],
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === path ? usage : ts.sys.readFile(name));
  const problems = ts.getPreEmitDiagnostics(ts.createProgram([path], options, host));
  expect(problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
});
