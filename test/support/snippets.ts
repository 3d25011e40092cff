import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import ts from 'typescript';

/** Runs the first snippet of a page of the manual, or the first under `heading`, as a program followed by `epilogue`. */
export function runSnippet(name, heading, epilogue, url) {
  const page = readFileSync(new URL(`../../docs/${name}`, import.meta.url), 'utf8');
  const [, snippet] = /```ts\n(.*?)```/s.exec(heading ? page.slice(page.indexOf(`\n## ${heading}\n`)) : page);
  const compilerOptions = { module: 'esnext', target: 'es2023', experimentalDecorators: true };
  const { outputText } = ts.transpileModule(snippet + epilogue, { compilerOptions });
  return promisify(execFile)(process.execPath, ['--input-type=module', '--eval', outputText], {
    cwd: new URL('../orm', import.meta.url),
    env: { ...process.env, DATABASE_URL: url },
  });
}
