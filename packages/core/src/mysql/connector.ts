import mysql, { type ConnectionOptions } from 'mysql2';
import type { Config } from '../config.js';
import { withoutContext } from '../context.js';
import { errorType } from '../errors.js';
import type { Report } from '../events.js';
import { PROCESS_ID } from '../ids.js';
import { onAbort, pause, within } from '../waiting.js';
import { assignmentsOf, checkOptions, optionsFromUrl, type Assignments } from './connection-options.js';
import { isUnknownThread } from './server-errors.js';
import { assign, probe, request, type ServerFacts } from './server-facts.js';
import { Session } from './session.js';
import { Wire } from './wire.js';

const CONNECT_TIMEOUT_MS = 5000;
const PIPELINE_PROBE_TIMEOUT_MS = 1500;
const DISTRUST_PIPELINING_MS = 10 * 60_000;
const KILL_TIMEOUT_MS = 2000;
const KILL_ATTEMPTS = 3;
const KILL_PAUSE_MS = 200;
/** With the server's default of 151 connections, this stays below its limit of 16,382 prepared statements in all. */
const PREPARED_STATEMENTS = 100;

/** Where the connections go, for spans and messages. */
export interface Endpoint {
  readonly host: string;
  readonly port: number | undefined;
  readonly schema: string | undefined;
}

class PipeliningFailed extends Error {}

/** Opens sessions for one database, and the side connections that kill them. */
export class Connector {
  endpoint: Endpoint;

  readonly #config: Config;
  readonly #report: Report;
  readonly #onReadOnly: () => void;
  readonly #fixed: ConnectionOptions;
  readonly #variables: Assignments;
  readonly #kills = new Set<Promise<void>>();
  #distrustedUntil = 0;

  /** Throws `INVALID_CONFIG`, and connects to nothing. */
  constructor(config: Config, report: Report, onReadOnly: () => void) {
    const { url, connection, sessionVariables } = config;
    this.#config = config;
    this.#report = report;
    this.#onReadOnly = onReadOnly;
    this.#fixed = {
      ...(url ? optionsFromUrl(url) : {}),
      ...(typeof connection === 'object' ? checkOptions(connection, 'connection') : {}),
    };
    this.#variables = assignmentsOf(sessionVariables);
    this.endpoint = endpointOf(this.#fixed);
  }

  async open(signal: AbortSignal, onLost: () => void): Promise<Session> {
    const timeoutMs = this.#fixed.connectTimeout || CONNECT_TIMEOUT_MS;
    const open = (mode: Config['mode']): Promise<Session> =>
      this.#connected(timeoutMs, signal, (wire, handshakeId) => this.#setUp(wire, handshakeId, mode, onLost));
    try {
      return await open(performance.now() < this.#distrustedUntil ? 'proxy' : this.#config.mode);
    } catch (error) {
      if (!(error instanceof PipeliningFailed)) throw error;
      const session = await open('proxy');
      this.#distrustedUntil = performance.now() + DISTRUST_PIPELINING_MS;
      return session;
    }
  }

  /** Resolves when every KILL under way has ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#kills);
  }

  async #setUp(wire: Wire, handshakeId: number, mode: Config['mode'], onLost: () => void): Promise<Session> {
    await assign(wire, [], this.#variables);
    const facts = await probe(wire, handshakeId);
    await assign(wire, facts.corrections);
    if (mode === 'direct' || (mode === 'auto' && facts.direct)) wire.startPipelining();
    if (mode === 'auto' && wire.pipelines) await tryPipelining(wire);
    const session = new Session(wire, facts, {
      maxAgeMs: this.#config.maxAgeMs,
      variables: this.#variables,
      onLost,
      onReadOnly: this.#onReadOnly,
      kill: () => this.#startKill(facts),
    });
    await session.start();
    return session;
  }

  /** Connects and runs `use`, all within `timeoutMs`. The connection survives only a success. */
  async #connected<T>(
    timeoutMs: number,
    signal: AbortSignal | undefined,
    use: (wire: Wire, handshakeId: number) => Promise<T>,
  ): Promise<T> {
    let wire: Wire | undefined;
    let ended = false;
    let stopWatching: (() => void) | undefined;
    const connect = async (): Promise<T> => {
      const options = await this.#options();
      if (ended) throw new Error('The connection is no longer wanted.');
      const connection = mysql.createConnection(options);
      connection.on('error', () => undefined);
      wire = new Wire(connection);
      await new Promise<void>((resolve, reject) => connection.connect((error) => (error ? reject(error) : resolve())));
      return use(wire, connection.threadId);
    };
    const aborted = new Promise<never>(
      (_, reject) => (stopWatching = signal && onAbort(signal, () => reject(signal.reason))),
    );
    try {
      signal?.throwIfAborted();
      return await within(timeoutMs, Promise.race([connect(), aborted]), () => {
        const culprit = wire ? 'the server' : 'the connection function';
        throw Object.assign(new Error(`no answer from ${culprit} in ${timeoutMs} ms`), { code: 'ETIMEDOUT' });
      });
    } catch (error) {
      ended = true;
      wire?.destroy(error as Error);
      throw error;
    } finally {
      stopWatching?.();
    }
  }

  async #options(): Promise<ConnectionOptions> {
    const { connection, service, name } = this.#config;
    const options = {
      maxPreparedStatements: PREPARED_STATEMENTS,
      ...this.#fixed,
      ...(typeof connection === 'function' ? checkOptions(await connection(), 'connection') : {}),
    };
    this.endpoint = endpointOf(options);
    const attributes = { program_name: service, app_thread: PROCESS_ID, app_pool: name };
    return { ...options, connectTimeout: 0, connectAttributes: { ...options.connectAttributes, ...attributes } };
  }

  #startKill(target: ServerFacts): void {
    const kill: Promise<void> = withoutContext(() => this.#kill(target)).then(() => void this.#kills.delete(kill));
    this.#kills.add(kill);
  }

  async #kill({ threadId, incarnation }: ServerFacts): Promise<void> {
    let obstacle = 'a proxy hides which session it is';
    for (let attempt = 0; incarnation !== undefined && attempt < KILL_ATTEMPTS; attempt++) {
      if (attempt > 0) await pause(KILL_PAUSE_MS);
      try {
        const killed = await this.#connected(KILL_TIMEOUT_MS, undefined, async (wire, handshakeId) => {
          const sameServer = (await probe(wire, handshakeId)).incarnation === incarnation;
          if (sameServer) await request(wire, 'query', `KILL CONNECTION ${threadId}`);
          wire.close(new Error('The side connection has done its work.'));
          return sameServer;
        });
        if (killed) return;
        obstacle = 'a second connection reaches another server, or one that has restarted';
      } catch (error) {
        if (isUnknownThread(error)) return;
        obstacle = `a second connection failed (${errorType(error)})`;
      }
    }
    const message = `MySQL thread ${threadId} was dropped but not killed: ${obstacle}. Its statement may keep its locks until it ends.`;
    this.#report({ type: 'kill-failed', threadId, message });
  }
}

/** Some proxies pass for a server, and then hang up or hang when two commands come at once. */
async function tryPipelining(wire: Wire): Promise<void> {
  const replies: Promise<unknown>[] = [];
  wire.together(() => replies.push(request(wire, 'query', 'DO 1'), request(wire, 'query', 'DO 2')));
  const answered = Promise.all(replies).then(
    () => true,
    () => false,
  );
  if (!(await within(PIPELINE_PROBE_TIMEOUT_MS, answered, () => false))) throw new PipeliningFailed();
}

function endpointOf({ socketPath, host, port, database }: ConnectionOptions): Endpoint {
  const schema = database || undefined;
  return socketPath
    ? { host: socketPath, port: undefined, schema }
    : { host: host || 'localhost', port: Number(port) || 3306, schema };
}
