import { readFileSync } from 'node:fs';
import ts from 'typescript';

/** What the compiler says of `file` when it has `extension` in place of `.ts`. */
export function typeErrors(file, extension) {
  const path = file.replace(/ts$/, extension);
  const options = {
    strict: true,
    noEmit: true,
    skipLibCheck: true,
    module: ts.ModuleKind.NodeNext,
    target: ts.ScriptTarget.ES2023,
    types: ['node'],
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === path ? readFileSync(file, 'utf8') : ts.sys.readFile(name));
  const problems = ts.getPreEmitDiagnostics(ts.createProgram([path], options, host));
  return problems.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'));
}
