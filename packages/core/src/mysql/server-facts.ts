import mysql from 'mysql2';
import { isFromServer } from '../errors.js';
import { Command, Order, OWN_SQL, Status, type Reply } from './command.js';
import type { Assignments } from './connection-options.js';
import { isConnectionLost } from './server-errors.js';
import type { Wire } from './wire.js';

/** What a new connection learns about its server and session. */
export interface ServerFacts {
  /** The server's own id for the session, which behind a proxy differs from the handshake's. */
  readonly threadId: number;
  /** One server from one start to its next, within which no thread id is reused. Unknown behind a proxy. */
  readonly incarnation?: string | undefined;
  /** A real MySQL 8 or MariaDB, with nothing in between that speaks the protocol. */
  readonly direct: boolean;
  readonly mariadb?: boolean;
  /** Whether `unique_checks` and `foreign_key_checks` are both off. */
  readonly skipsChecks?: boolean;
  readonly rollsBackOnTimeout: boolean;
  readonly timeZone: string;
  readonly waitTimeoutS: number;
  readonly writeTimeoutS: number;
  /** Corrections to the server's defaults, without which COMMIT or a plain write would mean something else. */
  readonly corrections: readonly string[];
  /** What the handshake set up and a reset forgets. Where it is unknown, a session cannot be reset. */
  readonly handshakeState?: readonly string[] | undefined;
  /** The value of `ROLE_AND_SCHEMA`. */
  readonly roleAndSchema?: string | undefined;
}

/** SQL for `ServerFacts.incarnation`. UUID_SHORT() starts with the server's id and start time. */
export const INCARNATION = "CONCAT_WS('/', /*!50700 @@server_uuid, */ @@hostname, @@port, UUID_SHORT() >> 24)";

/** What a procedure can change and a reset keeps. */
export const ROLE_AND_SCHEMA = "CONCAT_WS('/', /*!80000 CURRENT_ROLE(), */ /*M! CURRENT_ROLE(), */ DATABASE())";

// ProxySQL itself answers a bare SELECT CONNECTION_ID().
// MySQL's status flag claims autocommit on a new session even where the server's default is off.
const PROBE = `SELECT CONNECTION_ID() + 0, ${INCARNATION}, @@version, @@version_comment,
  @@innodb_rollback_on_timeout + 0, @@wait_timeout, @@net_write_timeout, @@completion_type, @@character_set_client,
  @@collation_connection, @@sql_mode, @@autocommit + 0, @@init_connect <> '', ${ROLE_AND_SCHEMA},
  @@unique_checks OR @@foreign_key_checks, @@time_zone`;

/** Every value as text, whatever the user's own options say. */
const AS_TEXT = { rowsAsArray: true, nestTables: false, typeCast: (field: { string(): unknown }) => field.string() };

/** Runs one of the library's own commands, for its first row. The connection is dropped unless that comes in time. */
export type Ask = (sql: string, via?: 'query' | 'ping' | 'reset', order?: number) => Promise<string[]>;

export function asking(wire: Wire, serverMs: number): Ask {
  return (sql, via = 'query', order = Order.SetsUp) =>
    new Promise((resolve, reject) => {
      // mysql2 may first have to ask for the character set.
      const limit = wire.dropAt(wire.dueAt(serverMs, 3));
      const reply: Reply = (error, _command, rows) => {
        limit.cancel();
        if (error) reject(error);
        else resolve((rows as string[][] | undefined)?.[0] ?? []);
      };
      wire.push(new Command(via, sql, order, reply, OWN_SQL, AS_TEXT));
    });
}

/** One SET for all of `clauses`, which have no placeholders, and then the user's `variables`. */
export function setting(wire: Wire, clauses: readonly string[], variables: Assignments): string {
  const escaping = { noBackslashEscapes: (wire.status & Status.NoBackslashEscapes) !== 0 };
  const sql = `SET ${[...clauses, ...variables.clauses].join(', ')}`;
  return mysql.format(sql, [...variables.values] as never, false, 'local', escaping);
}

/** Most proxies greet with a thread id of their own. Those that pass for the server say so in its version or comment. */
export function isUnproxied(handshakeId: number, threadId: number, versionText: string): boolean {
  return threadId === handshakeId && !/vitess|tidb|proxy/i.test(versionText);
}

export async function probe(ask: Ask, handshakeId: number): Promise<ServerFacts> {
  const row = await ask(PROBE).catch((error: Error) => {
    if (!isFromServer(error) || isConnectionLost(error)) throw error;
  });
  if (!row) return { ...UNKNOWN_SERVER, threadId: handshakeId };
  const [id, incarnation, version = '', comment, onTimeout, wait, write, ...session] = row;
  const [completion, charset, collation, sqlMode, autocommit, hasInitConnect, roleAndSchema, checks, timeZone] =
    session;
  const unproxied = isUnproxied(handshakeId, Number(id), `${version} ${comment}`);
  const names = `NAMES ${mysql.escape(charset)} COLLATE ${mysql.escape(collation)}`;
  return {
    threadId: Number(id),
    incarnation: unproxied ? incarnation : undefined,
    direct: unproxied && Number.parseInt(version) >= 8,
    mariadb: /mariadb/i.test(version),
    skipsChecks: checks === '0',
    rollsBackOnTimeout: onTimeout !== '0',
    timeZone: String(timeZone),
    waitTimeoutS: Number(wait),
    writeTimeoutS: Number(write),
    corrections: [
      ...(autocommit === '1' ? [] : ['autocommit = 1']),
      ...(completion === 'NO_CHAIN' ? [] : ["completion_type = 'NO_CHAIN'"]),
    ],
    // A reset undoes whatever `init_connect` did, and does not run it again.
    handshakeState:
      hasInitConnect === '1' ? undefined : [names, `sql_mode = ${mysql.escape(sqlMode)}`, 'autocommit = 1'],
    roleAndSchema,
  };
}

/** The cautious guess about something that answers the probe with an error. */
const UNKNOWN_SERVER = {
  direct: false,
  rollsBackOnTimeout: true,
  timeZone: 'SYSTEM',
  waitTimeoutS: 28_800,
  writeTimeoutS: 60,
  corrections: ['autocommit = 1'],
} as const;
