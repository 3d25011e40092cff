import type { Readable } from 'node:stream';
import type { RequestOptions } from 'txbound';

export const POOL_SIZE = 10;

export type Sql = (text: string, values: unknown[]) => PromiseLike<unknown>;
/** Whose connections a data layer uses. */
export type Source = 'own' | 'txbound';
export type Isolation = 'read committed' | undefined;

/** One library, behind the least that the workloads need. */
export interface Client {
  readonly plain: Sql;
  transaction(work: (sql: Sql) => Promise<unknown>, isolation?: Isolation): PromiseLike<unknown>;
  /** Wraps each run, as a service's middleware would. */
  request?<T>(run: () => T, options?: RequestOptions): T;
  stream?(text: string): Readable | Promise<Readable>;
}

/** A service that runs one transaction for each POST to `url`. */
export interface Service {
  readonly url: string;
}

export type Open = (url: string) => Client | Service | Promise<Client | Service>;
