import type { Duplex } from 'node:stream';
import mysql, { type ConnectionOptions } from 'mysql2';
import { mysql2Options, serverIdentity } from 'txbound/adapter';
import type { Server } from '../evidence/schema.js';
import { Failure, reasonOf } from '../failure.js';
import { milliseconds } from '../words.js';

const GOODBYE_MS = 100;

/** The application's URL may shape rows in its own way, and name a schema that this account has no right to. */
const OVERRIDES: ConnectionOptions = {
  database: undefined,
  charset: 'utf8mb4',
  connectTimeout: 0,
  connectAttributes: { program_name: 'txbound-cli' },
  supportBigNumbers: true,
  bigNumberStrings: false,
  decimalNumbers: true,
  namedPlaceholders: false,
  nestTables: false,
  rowsAsArray: false,
  typeCast: true,
};

// MariaDB skips the /*!507.. comments and MySQL the /*M! ones. A switch may read as a number or as a word.
const FACTS = `SELECT CONNECTION_ID() + 0 AS threadId, CURRENT_USER() AS account, @@performance_schema + 0 AS instrumented,
  ${serverIdentity.sql} AS incarnation, @@version AS version, @@version_comment AS comment,
  @@max_connections AS maxConnections, /*!50700 @@innodb_thread_concurrency + */ 0 AS threadConcurrency,
  CONCAT(@@read_only) NOT IN ('0', 'OFF') OR @@innodb_read_only AS readOnly`;

interface Facts extends Omit<Server, 'address' | 'readOnly'> {
  readOnly: number;
  threadId: number;
  account: string;
  instrumented: number;
  comment: string;
}

export class NoAnswer extends Error {}

export function serverOptions(url: string | undefined): ConnectionOptions {
  if (!url?.trim()) throw new Failure('No server. Pass its URL as an argument, or set DATABASE_URL.');
  try {
    return { ...mysql2Options.fromUrl(url.trim()), ...OVERRIDES };
  } catch (error) {
    throw new Failure((error as Error).message.replace(/^createDatabase: /, '').replace('"url"', 'the server URL'));
  }
}

/** One connection on which every wait has a limit. After a `NoAnswer` it is closed. */
export class Connection {
  server!: Server;
  threadId!: number;
  /** As `GRANT` wants it. */
  account!: string;
  /** Whether performance_schema is on. */
  instrumented!: boolean;
  /** Whether something that speaks the protocol stands between the command and the server. */
  proxied!: boolean;
  usable = true;

  readonly #driver: mysql.Connection;

  /** The server itself stops a query after `queryLimitMs`, so that an abandoned one does not add to its load. */
  static async open(options: ConnectionOptions, limitMs: number, queryLimitMs: number): Promise<Connection> {
    const connection = new Connection(options);
    try {
      await connection.#bounded(limitMs, connection.#setUp(addressOf(options), Math.ceil(queryLimitMs)));
      return connection;
    } catch (error) {
      connection.#destroy();
      throw error;
    }
  }

  private constructor(options: ConnectionOptions) {
    this.#driver = mysql2Options.createConnection(options);
    this.#driver.on('error', () => (this.usable = false));
  }

  get mariadb(): boolean {
    return /mariadb/i.test(this.server.version);
  }

  rows<Row>(sql: string, limitMs: number): Promise<Row[]> {
    return this.#bounded(limitMs, this.#query<Row>(sql));
  }

  /** Says goodbye, or the server would log an aborted connection. */
  async close(): Promise<void> {
    if (this.usable)
      await this.#bounded(GOODBYE_MS, new Promise((resolve) => this.#driver.end(resolve))).catch(() => {});
    this.#destroy();
  }

  async #setUp(address: string, queryLimitMs: number): Promise<void> {
    // innodb_trx gives its times in the system's zone, whatever the session's is.
    await this.#query(`SET time_zone = 'SYSTEM', autocommit = 1
      /*!50708 , max_execution_time = ${queryLimitMs} */ /*M! , max_statement_time = ${queryLimitMs / 1000} */`);
    const [{ threadId, account, instrumented, comment, ...server }] = (await this.#query<Facts>(FACTS)) as [Facts];
    const at = account.lastIndexOf('@');
    this.server = { address, ...server, readOnly: server.readOnly === 1 };
    this.threadId = threadId;
    this.account = `${mysql.escape(account.slice(0, at))}@${mysql.escape(account.slice(at + 1))}`;
    this.instrumented = instrumented === 1;
    this.proxied = !serverIdentity.isUnproxied(this.#driver.threadId, threadId, `${server.version} ${comment}`);
  }

  #query<Row>(sql: string): Promise<Row[]> {
    return new Promise((resolve, reject) =>
      this.#driver.query(sql, (error, rows) => {
        if (error?.fatal) this.usable = false;
        return error ? reject(error) : resolve(rows as Row[]);
      }),
    );
  }

  #bounded<T>(limitMs: number, work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.#destroy();
        reject(new NoAnswer(`no answer in ${milliseconds(Math.max(0, Math.round(limitMs)))}`));
      };
      const timer = setTimeout(giveUp, Math.max(1, limitMs));
      void work.then(resolve, reject).then(() => clearTimeout(timer));
    });
  }

  /** The driver's own `destroy` only half-closes, and a silent server never closes the other half. */
  #destroy(): void {
    this.usable = false;
    this.#driver.destroy();
    (this.#driver as unknown as { stream: Duplex }).stream.destroy();
  }
}

function addressOf({ socketPath, host, port }: ConnectionOptions): string {
  return socketPath ?? `${host}:${port || 3306}`;
}

export function connectFailure(options: ConnectionOptions, error: unknown): string {
  const reason = mysql2Options.remedyFor(error) ?? reasonOf(error);
  return `Cannot connect to MySQL at ${addressOf(options)}: ${reason}.`;
}
