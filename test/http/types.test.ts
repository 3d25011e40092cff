import { join } from 'node:path';
import { expect, test } from 'vitest';
import { typeErrors } from '../support/type-check.js';

test.each(['mts', 'cts'])(
  "a wrapped handler keeps its route's types, in a .%s file",
  { timeout: 120_000 },
  (extension) => {
    expect(typeErrors(join(import.meta.dirname, 'typed/usage.ts'), extension)).toEqual([]);
  },
);
