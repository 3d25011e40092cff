// ESLint rules about the import graph. Type imports count, which the published cycle rules leave out.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, relative, resolve, sep } from 'node:path';
import ts from 'typescript';

/** The relative imports in `text`, each with its position and the source file that it names. */
function importsIn(file, text) {
  return ts
    .preProcessFile(text, true, true)
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ fileName, pos }) => ({ pos, target: resolve(dirname(file), fileName.replace(/\.js$/, '.ts')) }));
}

/** The files from `from` to `goal`, if a chain of imports leads there. */
function chain(from, goal, seen) {
  if (from === goal) return [goal];
  if (seen.has(from) || !from.endsWith('.ts') || !existsSync(from)) return undefined;
  seen.add(from);
  for (const { target } of importsIn(from, readFileSync(from, 'utf8'))) {
    const rest = chain(target, goal, seen);
    if (rest) return [from, ...rest];
  }
  return undefined;
}

/** A rule that reports each import for which `judge` returns a message. */
const importRule = (judge) => ({
  create: ({ filename, sourceCode, report }) => ({
    Program() {
      const seen = new Set();
      for (const { pos, target } of importsIn(filename, sourceCode.text)) {
        const message = judge(filename, target, seen);
        if (message) report({ loc: sourceCode.getLocFromIndex(pos), message });
      }
    },
  }),
});

const packageOf = (file) => /^.*[\\/]packages[\\/][^\\/]+[\\/]/.exec(file)?.[0];

export default {
  rules: {
    'no-cycle': importRule((file, target, seen) => {
      const files = chain(target, file, seen)?.map((step) => relative(dirname(file), step));
      return files && `Import cycle through ${files.join(', ')}.`;
    }),
    'no-reaching-in': importRule((file, target) => {
      const owner = packageOf(target);
      // The end-to-end tests are in no package, and may read a package's source.
      const reachesIn = owner && (target.startsWith(`${owner}dist${sep}`) || (packageOf(file) ?? owner) !== owner);
      return reachesIn && "Import another package by its entry, such as 'txbound/adapter'.";
    }),
  },
};
