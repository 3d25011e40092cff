import type { ConnectionOptions } from 'mysql2';
import { lacks, type Gap } from '../evidence/schema.js';
import { Failure, reasonOf } from '../failure.js';
import { connectFailure, Connection, NoAnswer } from './connection.js';

const NEEDS_PROCESS = 1227;
const NEEDS_SELECT = new Set([1044, 1142, 1143]);
const TIMED_OUT = new Set([1969, 3024]);
const TOO_MANY_CONNECTIONS = 1040;
/** How much of the whole time one read may use up, by how much the diagnosis needs it. */
const SHARES = { vital: 0.6, usual: 0.3, minor: 0.15 };
const MORE_TIME = 'Allow more time with --timeout.';

export class Unreachable extends Failure {
  readonly gap: Gap;

  constructor(options: ConnectionOptions, error: unknown) {
    super(connectFailure(options, error));
    const full = errnoOf(error) === TOO_MANY_CONNECTIONS;
    this.gap = { source: 'server', cause: full ? 'full' : 'error', detail: this.message };
  }
}

/** Reads what it can before a deadline, on one connection at a time, and keeps a list of what it could not. */
export class Reader {
  readonly gaps: Gap[] = [];
  /** The command's own sessions, which are no evidence. */
  readonly ownThreads = new Set<number>();
  connection: Connection;

  readonly #options: ConnectionOptions;
  readonly #deadline: number;
  readonly #budgetMs: number;

  /** `deadline` is on the clock of `performance.now()`. Throws `Unreachable`. */
  static async open(options: ConnectionOptions, deadline: number): Promise<Reader> {
    const budgetMs = Math.max(1, deadline - performance.now());
    try {
      return new Reader(await Connection.open(options, budgetMs, budgetMs * SHARES.vital), options, deadline, budgetMs);
    } catch (error) {
      throw new Unreachable(options, error);
    }
  }

  private constructor(connection: Connection, options: ConnectionOptions, deadline: number, budgetMs: number) {
    this.connection = connection;
    this.ownThreads.add(connection.threadId);
    this.#options = options;
    this.#deadline = deadline;
    this.#budgetMs = budgetMs;
  }

  get leftMs(): number {
    return this.#deadline - performance.now();
  }

  /** Undefined once `source` has a gap. */
  async read<Row>(source: Gap['source'], sql: string, need: keyof typeof SHARES = 'usual'): Promise<Row[] | undefined> {
    if (this.lacks(source)) return undefined;
    try {
      if (this.leftMs <= 0) throw new NoAnswer();
      if (!this.connection.usable) await this.#reconnect();
      return await this.connection.rows<Row>(sql, Math.min(this.leftMs, this.#budgetMs * SHARES[need]));
    } catch (error) {
      this.miss({ source, ...this.#explain(error) });
      return undefined;
    }
  }

  miss(gap: Gap): void {
    if (!this.lacks(gap.source)) this.gaps.push(gap);
  }

  lacks(source: Gap['source']): boolean {
    return lacks(this.gaps, source);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.connection.close();
  }

  async #reconnect(): Promise<void> {
    const connection = await Connection.open(this.#options, this.leftMs, this.#budgetMs * SHARES.vital);
    if (connection.server.incarnation !== this.connection.server.incarnation) {
      await connection.close();
      throw new Error('A second connection reached another server');
    }
    this.connection = connection;
    this.ownThreads.add(connection.threadId);
  }

  #explain(error: unknown): Omit<Gap, 'source'> {
    const errno = errnoOf(error);
    const { account } = this.connection;
    if (errno === NEEDS_PROCESS) {
      const detail = 'The account lacks PROCESS, so it sees no transaction, and no session of another account.';
      return { cause: 'privilege', detail, fix: `GRANT PROCESS ON *.* TO ${account};` };
    }
    if (NEEDS_SELECT.has(errno)) {
      const detail = 'The account may not read performance_schema.';
      return { cause: 'privilege', detail, fix: `GRANT SELECT ON performance_schema.* TO ${account};` };
    }
    return error instanceof NoAnswer || TIMED_OUT.has(errno)
      ? { cause: 'timeout', detail: 'The server did not answer in time.', fix: MORE_TIME }
      : { cause: 'error', detail: `${reasonOf(error)}.` };
  }
}

export function errnoOf(error: unknown): number {
  return (error as NodeJS.ErrnoException).errno ?? 0;
}
