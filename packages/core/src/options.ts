import { isPromise } from 'node:util/types';
import { z } from 'zod';
import { TxboundError } from './errors.js';
import { quoted } from './text.js';

const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Checks what a user passed to `caller`. The error names each bad key and never repeats a value. */
export function parseOptions<T>(schema: z.ZodType<T>, input: unknown, caller: string): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const problems = result.error.issues.map((issue) => {
    const path = issue.path.map(String);
    if (issue.code === 'unrecognized_keys') {
      const known =
        path.length === 0 && schema instanceof z.ZodObject ? ` (known: ${Object.keys(schema.shape).join(', ')})` : '';
      return `unknown option ${issue.keys.map((key) => quoted([...path, key].join('.'))).join(', ')}${known}`;
    }
    return path.length > 0 ? `${quoted(path.join('.'))}: ${issue.message}` : issue.message;
  });
  throw invalid(caller, problems.join('; '));
}

export function invalid(caller: string, problem: string): TxboundError {
  return new TxboundError('INVALID_CONFIG', `${caller}: ${problem}.`);
}

export function requireFunction(value: unknown, caller: string): void {
  if (typeof value === 'function') return;
  const received = isPromise(value) ? 'a promise, whose work has already started. Pass () => work()' : typeof value;
  throw invalid(caller, `expected a function, received ${received}`);
}

/** Numbers often come from the environment, as strings. */
function numeric(accepts: (value: number) => boolean, expected: string): z.ZodType<number> {
  return z.preprocess(
    (value) => (typeof value === 'string' && value.trim() !== '' ? Number(value) : value),
    z.custom<number>((value) => typeof value === 'number' && accepts(value), `expected ${expected}`),
  );
}

export function count(least: number): z.ZodType<number> {
  return numeric((value) => Number.isSafeInteger(value) && value >= least, `a whole number, ${least} or more`);
}

/** Milliseconds that a timer can count. */
export function duration(least: number): z.ZodType<number> {
  return numeric(
    (value) => value >= least && value <= LONGEST_TIMER_MS,
    `milliseconds from ${least} to ${LONGEST_TIMER_MS}`,
  );
}

export const limit: z.ZodType<number> = numeric(
  (value) => value === Infinity || (value >= 1 && value <= LONGEST_TIMER_MS),
  `milliseconds from 1 to ${LONGEST_TIMER_MS}, or Infinity`,
);

/** One of `words`, in any letter case and with any separator: `READ_COMMITTED` is `read committed`. */
export function oneOf<const Word extends string>(words: readonly Word[]): z.ZodType<Word> {
  const bare = (word: string): string => word.toLowerCase().replace(/[\s_-]/g, '');
  const byBareForm = new Map(words.map((word) => [bare(word), word]));
  return z.preprocess((value) => (typeof value === 'string' ? byBareForm.get(bare(value)) : value), z.enum(words));
}

export const flag: z.ZodType<boolean> = z.union(
  [z.boolean(), z.string().trim().pipe(z.stringbool())],
  'expected true or false',
);
export const label: z.ZodType<string> = z.string().trim().min(1).max(200);
export const abortSignal: z.ZodType<AbortSignal> = z.instanceof(AbortSignal);

export function callback<F>(): z.ZodType<F> {
  return z.custom<F>((value) => typeof value === 'function', 'expected a function');
}
