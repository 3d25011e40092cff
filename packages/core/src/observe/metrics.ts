import type { Attributes, BatchObservableCallback, Histogram, Meter, MeterProvider } from '@opentelemetry/api';
import { errorType } from '../errors.js';
import { sdk } from './sdk.js';
import type { PoolCounts } from './snapshot.js';

const SECONDS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30, 60];

function createInstruments(meter: Meter) {
  const seconds = (name: string, description: string): Histogram =>
    meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: SECONDS } });
  const level = (name: string, unit: string, description: string) =>
    meter.createObservableUpDownCounter(name, { unit, description });
  const total = (name: string, unit: string, description: string) => meter.createCounter(name, { unit, description });
  return {
    meter,
    operation: seconds('db.client.operation.duration', 'Duration of statements.'),
    create: seconds('db.client.connection.create_time', 'Time to open a connection.'),
    wait: seconds('db.client.connection.wait_time', 'Time to get a connection from the pool.'),
    use: seconds('db.client.connection.use_time', 'Time from borrowing a connection to returning it.'),
    transaction: seconds('txbound.transaction.duration', 'Duration of transactions, by outcome.'),
    poolTimeouts: total('db.client.connection.timeouts', '{timeout}', 'Waits for a connection that timed out.'),
    ageTimeouts: total('txbound.timeouts', '{timeout}', 'Borrows that reached their age limit.'),
    heldBack: total('txbound.pool.held_back', '{request}', 'Callers held back because holders had stalled.'),
    refusals: total('txbound.guard.refusals', '{call}', 'Slow calls refused inside a transaction.'),
    count: level('db.client.connection.count', '{connection}', 'Connections, by state.'),
    max: level('db.client.connection.max', '{connection}', 'The size of the pool.'),
    pending: level('db.client.connection.pending_requests', '{request}', 'Callers waiting for a connection.'),
    oldest: meter.createObservableGauge('txbound.transaction.oldest_age', {
      unit: 's',
      description: 'Age of the oldest transaction that holds a connection.',
    }),
  };
}

type Instruments = ReturnType<typeof createInstruments>;

let current: { provider: MeterProvider; instruments: Instruments } | undefined;

/** Undefined while there is no SDK. One may start, or be replaced, at any time. */
function instruments(): Instruments | undefined {
  const provider = sdk()?.metrics;
  if (!provider) return undefined;
  if (current?.provider !== provider)
    current = { provider, instruments: createInstruments(provider.getMeter('txbound')) };
  return current.instruments;
}

/** `dependency` is a registered name or `http`, so the label is bounded. */
export function countRefusal(dependency: string): void {
  instruments()?.refusals.add(1, { 'txbound.dependency': dependency });
}

const MOST_DEPENDENCIES = 50;
const MOST_NAMESAKES = 20;
const namesInUse = new Set<string>();

/** Pools with one label would overwrite each other's gauges, so the second `default` becomes `default-2`. */
function claimName(wanted: string): string {
  let name = wanted;
  for (let count = 2; namesInUse.has(name) && count <= MOST_NAMESAKES; count++) name = `${wanted}-${count}`;
  namesInUse.add(name);
  return name;
}

export interface Levels extends PoolCounts {
  readonly oldestTransactionMs: number;
}

/** The metrics of one database. No label comes from a route or from a statement's text. */
export class PoolMetrics {
  readonly #name: string;
  readonly #pool: Attributes;
  readonly #read: () => Levels;
  readonly #dependencies = new Set<string>();
  #instruments: Instruments | undefined;
  #stopObserving: (() => void) | undefined;

  constructor(poolName: string, read: () => Levels) {
    this.#name = claimName(poolName);
    this.#pool = { 'db.client.connection.pool.name': this.#name };
    this.#read = read;
    this.connect();
  }

  /** Picks up an SDK that has started, or changed, since the last call. */
  connect(): void {
    const latest = instruments();
    if (latest === this.#instruments) return;
    this.#stopObserving?.();
    this.#instruments = latest;
    if (!latest) return;

    const { meter, count, max, pending, oldest } = latest;
    const observe: BatchObservableCallback = (result) => {
      const levels = this.#read();
      result.observe(count, levels.held, { ...this.#pool, 'db.client.connection.state': 'used' });
      result.observe(count, levels.idle, { ...this.#pool, 'db.client.connection.state': 'idle' });
      result.observe(max, levels.size, this.#pool);
      result.observe(pending, levels.waiting, this.#pool);
      result.observe(oldest, levels.oldestTransactionMs / 1000, this.#pool);
    };
    meter.addBatchObservableCallback(observe, [count, max, pending, oldest]);
    this.#stopObserving = () => meter.removeBatchObservableCallback(observe, [count, max, pending, oldest]);
  }

  time(what: 'create' | 'wait' | 'use', durationMs: number): void {
    this.#instruments?.[what].record(durationMs / 1000, this.#pool);
  }

  count(what: 'poolTimeouts' | 'ageTimeouts'): void {
    this.#instruments?.[what].add(1, this.#pool);
  }

  /** A host's name may come from a request, so only the first few get a label of their own. */
  heldBack(dependency: string): void {
    if (this.#dependencies.size < MOST_DEPENDENCIES) this.#dependencies.add(dependency);
    const label = this.#dependencies.has(dependency) ? dependency : '(other)';
    this.#instruments?.heldBack.add(1, { 'txbound.dependency': label, ...this.#pool });
  }

  transaction(durationMs: number, outcome: string): void {
    this.#instruments?.transaction.record(durationMs / 1000, { 'txbound.outcome': outcome, ...this.#pool });
  }

  statement(durationMs: number, server: Attributes, statement: { readonly operation: string }, error: unknown): void {
    this.#instruments?.operation.record(durationMs / 1000, {
      ...server,
      ...this.#pool,
      'db.operation.name': statement.operation,
      ...(error ? { 'error.type': errorType(error) } : {}),
    });
  }

  close(): void {
    this.#stopObserving?.();
    namesInUse.delete(this.#name);
  }
}
