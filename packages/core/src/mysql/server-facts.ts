import mysql from 'mysql2';
import type { Assignments } from './connection-options.js';
import { isConnectionLost } from './server-errors.js';
import { Command, Order, OWN_SQL, Status, type Wire } from './wire.js';

/** What a new connection learns about its server and session. */
export interface ServerFacts {
  /** The server's own id for the session, which behind a proxy differs from the handshake's. */
  readonly threadId: number;
  /** One server from one start to its next, within which no thread id is reused. Unknown behind a proxy. */
  readonly incarnation: string | undefined;
  /** A real MySQL 8 or MariaDB, with nothing in between that speaks the protocol. */
  readonly direct: boolean;
  readonly rollsBackOnTimeout: boolean;
  readonly waitTimeoutS: number;
  readonly writeTimeoutS: number;
  /** Corrections to the server's defaults, without which COMMIT or a plain write would mean something else. */
  readonly corrections: readonly string[];
  /** What the handshake set up and a reset forgets. Where it is unknown, a session cannot be reset. */
  readonly handshakeState: readonly string[] | undefined;
}

/** SQL for `ServerFacts.incarnation`. UUID_SHORT() starts with the server's id and start time. */
export const INCARNATION = "CONCAT_WS('/', /*!50700 @@server_uuid, */ @@hostname, @@port, UUID_SHORT() >> 24)";

// ProxySQL itself answers a bare SELECT CONNECTION_ID().
// MySQL's status flag claims autocommit on a new session even where the server's default is off.
const PROBE = `SELECT CONNECTION_ID() + 0, ${INCARNATION},
  @@version, @@version_comment, @@innodb_rollback_on_timeout + 0, @@wait_timeout, @@net_write_timeout, @@completion_type,
  @@character_set_client, @@collation_connection, @@sql_mode, @@autocommit + 0, @@init_connect <> ''`;

export function request(wire: Wire, via: 'query' | 'ping' | 'reset', sql = ''): Promise<unknown> {
  return new Promise((resolve, reject) => {
    // Every value as text, whatever the user's own options say.
    const options = {
      sql,
      values: OWN_SQL,
      rowsAsArray: true,
      nestTables: false,
      typeCast: (field: { string(): unknown }) => field.string(),
    };
    wire.push(new Command(via, options, Order.Pipelined, (error, result) => (error ? reject(error) : resolve(result))));
  });
}

/** One SET for all of `clauses`, which have no placeholders, and then the user's `variables`. */
export async function assign(wire: Wire, clauses: readonly string[], variables?: Assignments): Promise<void> {
  const all = [...clauses, ...(variables?.clauses ?? [])];
  if (all.length === 0) return;
  const escaping = { noBackslashEscapes: (wire.status & Status.NoBackslashEscapes) !== 0 };
  await request(
    wire,
    'query',
    mysql.format(`SET ${all.join(', ')}`, [...(variables?.values ?? [])] as never, false, 'local', escaping),
  );
}

/** Most proxies greet with a thread id of their own. Those that pass for the server say so in its version or comment. */
export function isUnproxied(handshakeId: number, threadId: number, versionText: string): boolean {
  return threadId === handshakeId && !/vitess|tidb|proxy/i.test(versionText);
}

export async function probe(wire: Wire, handshakeId: number): Promise<ServerFacts> {
  let row: string[];
  try {
    [row] = (await request(wire, 'query', PROBE)) as [string[]];
  } catch (error) {
    if (isConnectionLost(error as Error)) throw error;
    return { ...UNKNOWN_SERVER, threadId: handshakeId };
  }
  const [id, incarnation, version = '', comment, onTimeout, wait, write, ...session] = row;
  const [completion, charset, collation, sqlMode, autocommit, hasInitConnect] = session;
  const unproxied = isUnproxied(handshakeId, Number(id), `${version} ${comment}`);
  const names = `NAMES ${mysql.escape(charset)} COLLATE ${mysql.escape(collation)}`;
  return {
    threadId: Number(id),
    incarnation: unproxied ? incarnation : undefined,
    direct: unproxied && Number.parseInt(version) >= 8,
    rollsBackOnTimeout: onTimeout !== '0',
    waitTimeoutS: Number(wait),
    writeTimeoutS: Number(write),
    corrections: [
      ...(autocommit === '1' ? [] : ['autocommit = 1']),
      ...(completion === 'NO_CHAIN' ? [] : ["completion_type = 'NO_CHAIN'"]),
    ],
    // A reset undoes whatever `init_connect` did, and does not run it again.
    handshakeState:
      hasInitConnect === '1' ? undefined : [names, `sql_mode = ${mysql.escape(sqlMode)}`, 'autocommit = 1'],
  };
}

/** The cautious guess about something that answers the probe with an error. */
const UNKNOWN_SERVER = {
  incarnation: undefined,
  direct: false,
  rollsBackOnTimeout: true,
  waitTimeoutS: 28_800,
  writeTimeoutS: 60,
  corrections: ['autocommit = 1'],
  handshakeState: undefined,
} as const;
