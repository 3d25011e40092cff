import type { QueryOptions } from 'mysql2';
import { z } from 'zod';
import { performance } from '../clock.js';
import { currentFrame, type Frame, type FrameScope } from '../context/frame.js';
import { Deadline } from '../deadline.js';
import { TxboundError } from '../errors.js';
import { Query, type Result } from '../mysql/command.js';
import { copyValues } from '../mysql/copy-values.js';
import { Effect } from '../mysql/effects.js';
import type { RowStream } from '../mysql/row-stream.js';
import { describeSql, Statement } from '../mysql/statement.js';
import { invalid, limit, parseOptions } from '../options.js';
import { quoted } from '../text.js';
import type { Transaction } from '../transaction/transaction.js';
import { PlainClient, type Origin } from './plain-client.js';
import { sourceFor, type Home, type Lease } from './source.js';

/** mysql2's options for one statement. Its `timeout` acts as `maxAgeMs` does, but counts from when it has a session. */
export interface StatementOptions extends QueryOptions {
  /** Replaces the database's limit for a plain statement. In a transaction, reaching it ends the transaction. */
  maxAgeMs?: number | undefined;
}

const limitSchema = z.object({ maxAgeMs: limit, timeout: limit }).partial();
const NO_LIMITS = { maxAgeMs: undefined, timeout: undefined };

/** A statement that is on its way. */
export interface Sent {
  readonly result: Promise<Result>;
  readonly settled: boolean;
  /** Stops it on the server if it still runs, which ends its transaction or its session. */
  stop(reason: Error): void;
}

/** Sends a statement into the transaction of `frame`, by default the caller's, or on a lease of its own. It never throws. */
export function submit(
  home: Home,
  via: 'query' | 'execute' | RowStream,
  sql: string | StatementOptions | Statement,
  values: unknown,
  origin: Origin,
  frame?: Frame,
): Sent {
  try {
    const { entry } = origin;
    const given = typeof sql === 'object' && !(sql instanceof Statement) ? sql : undefined;
    const text = typeof sql === 'string' ? sql : sql?.sql;
    if (typeof text !== 'string') throw invalid(entry.name, 'expected SQL text, or options with "sql"');
    if (typeof values === 'function') throw invalid(entry.name, 'it takes no callback');
    const { maxAgeMs, timeout } = limitsOf(given, typeof via === 'object', entry.name);
    const copies = copyValues(text, values === undefined ? given?.values : values, via === 'execute');
    const statement = sql instanceof Statement ? sql : describeSql(text);
    const query = new Query(statement, via, copies, given && driverOptions(given));

    query.timeoutMs = timeout;
    query.timeZone = origin.timeZone;
    frame ??= currentFrame();
    if (frame.scope) join(home, frame.scope.owner, query, maxAgeMs).send(query);
    else {
      const source = sourceFor(home, frame);
      const usualMs = source.limitsStatements ? home.config.maxAgeMs : Infinity;
      const limitMs = maxAgeMs ?? (timeout ? Math.max(usualMs, timeout + home.config.acquireTimeoutMs) : usualMs);
      new PlainClient(source, frame, query, limitMs, origin).lease.send(query);
    }
    return query;
  } catch (error) {
    return { result: Promise.reject(error), settled: true, stop: () => undefined };
  }
}

/** A stream's only limit is the one between its rows. */
function limitsOf(given: StatementOptions | undefined, isStream: boolean, caller: string): z.infer<typeof limitSchema> {
  if (given?.maxAgeMs === undefined && !given?.timeout) return NO_LIMITS;
  const limits = parseOptions(limitSchema, { maxAgeMs: given.maxAgeMs, timeout: given.timeout || undefined }, caller);
  return isStream ? { maxAgeMs: limits.maxAgeMs ?? limits.timeout } : limits;
}

/** mysql2 takes microseconds to copy options, so a statement that has none goes as text. */
function driverOptions(given: StatementOptions): object | undefined {
  const { sql: _sql, values: _values, timeout: _timeout, ...options } = given;
  return Object.keys(options).length > 0 ? options : undefined;
}

/** Fails closed: an ended or doomed transaction never gives way to autocommit. */
export function requireOpen(home: Home, scope: FrameScope): void {
  scope.transaction.boundAge(home.config.maxAgeMs);
  const refusal = scope.refusal();
  if (refusal) throw refusal;
}

/** Counts `query` as running in `scope`, and returns the lease to send it on. */
function join(home: Home, scope: FrameScope, query: Query, maxAgeMs: number | undefined): Lease {
  const { transaction } = scope;
  const { statement, stream } = query;
  requireOpen(home, scope);
  refuseControl(statement, transaction);
  const lease = leaseOf(transaction, home);
  // InnoDB can drop a lock with the savepoint that came before it, so a lock counts as a write.
  scope.enter(statement.has(Effect.Writes | Effect.Locks) || transaction.plan.options.isolation === 'serializable');

  // A statement cannot be stopped without ending its transaction.
  const limit = maxAgeMs ? new Deadline(performance.now() + maxAgeMs, () => transaction.expire(maxAgeMs)) : undefined;
  // A stream that its reader has left no longer holds the scope up, though its rows still arrive.
  const leave = (): void => {
    query.onEnd = undefined;
    limit?.cancel();
    scope.leave();
  };
  query.joined = true;
  query.owner = transaction;
  query.onEnd = leave;
  if (stream) stream.onAbandoned = () => query.onEnd?.(undefined);
  if (stream && maxAgeMs) stream.onProgress = () => limit?.postpone(performance.now() + maxAgeMs);
  return lease;
}

export function refuseControl({ endsTransaction, operation }: Statement, transaction: Transaction): void {
  if (!endsTransaction) return;
  const message =
    `This ${operation} statement would commit or control ${transaction}, so it was not sent. Run DDL outside ` +
    "transactions. Throw to roll back, use propagation 'nested' for a savepoint, and the options isolation and " +
    'readOnly for SET TRANSACTION.';
  throw new TxboundError('STATEMENT_REFUSED', message);
}

/** A transaction's first statement makes its lease, and so chooses its database. */
export function leaseOf(transaction: Transaction, home: Home): Lease {
  const known = transaction.lease as Lease | undefined;
  if (known?.home === home) return known;
  if (known) {
    const message =
      `${transaction} runs on database ${quoted(known.home.config.name)}, and cannot also commit on a second one, ` +
      `${quoted(home.config.name)}. Reach that one with propagation 'not-supported' or 'requires-new', or from afterCommit().`;
    throw new TxboundError('STATEMENT_REFUSED', message);
  }
  const lease = sourceFor(home, transaction.frame).lend(transaction);
  transaction.enlist(lease);
  return lease;
}
