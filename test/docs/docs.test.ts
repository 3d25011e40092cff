import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

const read = (path) => readFileSync(path, 'utf8');
const manual = readdirSync('docs', { recursive: true }).filter((name) => name.endsWith('.md'));
const pages = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...manual.map((name) => `docs/${name}`)];

test('every TypeScript sample type-checks', () => {
  const samples = new Map(
    pages.flatMap((page) =>
      [...read(page).matchAll(/^```ts\n([^]*?)^```/gm)].map(([, code], index) => [
        resolve(`${page}.${index + 1}.mts`),
        code,
      ]),
    ),
  );
  const options = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    experimentalDecorators: true,
    types: ['node'],
    target: ts.ScriptTarget.ESNext,
    module: ts.ModuleKind.NodeNext,
  };
  const host = { ...ts.createCompilerHost(options) };
  const { getSourceFile } = host;
  host.getSourceFile = (path, settings) =>
    samples.has(path) ? ts.createSourceFile(path, samples.get(path), settings) : getSourceFile(path, settings);
  const problems = ts.getPreEmitDiagnostics(ts.createProgram([...samples.keys()], options, host));
  expect(samples.size).toBeGreaterThan(10);
  expect(ts.formatDiagnostics(problems, host)).toBe('');
}, 180_000);

test.each(pages)('the links in %s lead somewhere', (page) => {
  const targets = [...read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)].map(([, target]) => target);
  expect(targets.filter((target) => !existsSync(resolve(dirname(page), target)))).toEqual([]);
});

test('every guarantee names a test that exists', () => {
  const citations = [...read('docs/guarantees.md').matchAll(/\[([^\]]+)\]\(\.\.\/([^)]+\.test\.ts)\)/g)];
  expect(citations.length).toBeGreaterThan(30);
  expect(citations.filter(([, title, file]) => !read(file).includes(title)).map(([citation]) => citation)).toEqual([]);
});

test('every error code has its remedy', () => {
  const codes = read('packages/core/src/errors.ts').match(/(?<=\| ')\w+/g);
  expect(codes.filter((code) => !read('docs/errors.md').includes(`| \`${code}\``))).toEqual([]);
});
