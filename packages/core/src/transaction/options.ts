import { z } from 'zod';
import { abortSignal, count, flag, label, limit, oneOf, parseOptions } from '../options.js';

const PROPAGATIONS = ['required', 'nested', 'requires-new', 'mandatory', 'supports', 'not-supported', 'never'] as const;
const ISOLATIONS = ['read uncommitted', 'read committed', 'repeatable read', 'serializable'] as const;

export type Propagation = (typeof PROPAGATIONS)[number];
export type Isolation = (typeof ISOLATIONS)[number];

export interface TransactionOptions {
  /** Appears in errors, tags and spans. Default: the function's name. */
  readonly name?: string | undefined;
  /** Default `required`: join the current transaction, or begin one. */
  readonly propagation?: Propagation | undefined;
  /** Default: the session's level. */
  readonly isolation?: Isolation | undefined;
  readonly readOnly?: boolean | undefined;
  /** Counted from entering the scope, across retries. Default: the database's. `Infinity` is allowed. */
  readonly maxAgeMs?: number | undefined;
  /** How many times to rerun after a deadlock or lock timeout. Default 0. */
  readonly retries?: number | undefined;
  /** Rolls back and rejects with `TX_ABORTED`, unless the commit has begun. */
  readonly signal?: AbortSignal | undefined;
}

const schema = z.strictObject({
  name: label.optional(),
  propagation: oneOf(PROPAGATIONS).optional(),
  isolation: oneOf(ISOLATIONS).optional(),
  readOnly: flag.optional(),
  maxAgeMs: limit.optional(),
  retries: count(0).optional(),
  signal: abortSignal.optional(),
} satisfies Record<keyof TransactionOptions, z.ZodType>);

const DEFAULTS: TransactionOptions = {};

export function parseTransactionOptions(options: TransactionOptions | undefined, caller: string): TransactionOptions {
  return options === undefined ? DEFAULTS : parseOptions(schema, options, caller);
}
