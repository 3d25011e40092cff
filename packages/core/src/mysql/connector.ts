import { setTimeout as pause } from 'node:timers/promises';
import mysql, { type ConnectionOptions } from 'mysql2';
import type { Config } from '../config.js';
import { withoutContext } from '../context/frame.js';
import { errorType } from '../errors.js';
import { PROCESS_ID } from '../ids.js';
import type { Report } from '../observe/events.js';
import type { Address } from '../observe/messages.js';
import { onAbort, within } from '../waiting.js';
import { Order } from './command.js';
import { assignmentsOf, checkOptions, optionsFromUrl, type Assignments } from './connection-options.js';
import { isUnknownThread } from './server-errors.js';
import { asking, probe, setting, type Ask } from './server-facts.js';
import { Session } from './session.js';
import { Wire } from './wire.js';

const CONNECT_TIMEOUT_MS = 5000;
const PIPELINE_PROBE_MS = 1500;
const DISTRUST_PIPELINING_MS = 10 * 60_000;
const KILL_TIMEOUT_MS = 2000;
const KILL_ATTEMPTS = 3;
const KILL_PAUSE_MS = 200;
/** With TLS and a full login. */
const HANDSHAKE_ROUND_TRIPS = 7;
/** With the server's default of 151 connections, this stays below its limit of 16,382 prepared statements in all. */
const PREPARED_STATEMENTS = 100;

class PipeliningFailed extends Error {}

/** Opens sessions for one database, and the side connections that kill them. */
export class Connector {
  address: Address;

  readonly #fixed: ConnectionOptions;
  readonly #variables: Assignments;
  readonly #kills = new Set<Promise<void>>();
  #distrustedUntil = 0;

  /** Throws `INVALID_CONFIG`, and connects to nothing. */
  constructor(
    private readonly config: Config,
    private readonly report: Report,
    private readonly onReadOnly: () => void,
  ) {
    const { url, connection, sessionVariables } = config;
    const given = typeof connection === 'object' ? checkOptions(connection, 'connection') : {};
    this.#fixed = { ...(url ? optionsFromUrl(url) : {}), ...given };
    this.#variables = assignmentsOf(sessionVariables);
    this.address = addressOf(this.#fixed);
  }

  /** One failed probe may be a stall or a cut. Only a second, on a new connection, turns pipelining off. */
  async open(signal: AbortSignal, onLost: () => void, probesLeft = 2): Promise<Session> {
    const mode = performance.now() < this.#distrustedUntil ? 'proxy' : this.config.mode;
    try {
      const timeoutMs = this.#fixed.connectTimeout || CONNECT_TIMEOUT_MS;
      return await this.#connected(timeoutMs, signal, (...link) => this.#setUp(...link, mode, onLost));
    } catch (error) {
      if (!(error instanceof PipeliningFailed) || signal.aborted) throw error;
      if (probesLeft <= 1 && performance.now() >= this.#distrustedUntil) {
        this.#distrustedUntil = performance.now() + DISTRUST_PIPELINING_MS;
        const message = `Something on the way to MySQL does not answer two commands at once, so new connections are in proxy mode for ten minutes. Set the option mode to 'proxy'.`;
        this.report({ type: 'pipelining-off', message });
      }
      return this.open(signal, onLost, probesLeft - 1);
    }
  }

  /** Resolves when every KILL under way has ended. */
  async settled(): Promise<void> {
    await Promise.all(this.#kills);
  }

  async #setUp(wire: Wire, ask: Ask, id: number, mode: Config['mode'], onLost: () => void): Promise<Session> {
    const variables = this.#variables;
    if (variables.clauses.length > 0) await ask(setting(wire, [], variables));
    const facts = await probe(ask, id);
    if (facts.corrections.length > 0) await ask(`SET ${facts.corrections.join(', ')}`);
    if (mode === 'direct' || (mode === 'auto' && facts.direct)) wire.startPipelining();
    const kill = (): void => this.#startKill(session);
    const session = new Session(wire, facts, this.config, { variables, onLost, onReadOnly: this.onReadOnly, kill });
    const probing = mode === 'auto' && wire.pipelines && tryPipelining(wire);
    await Promise.all([probing, session.start(ask)]);
    if (wire.lost) throw wire.lost;
    return (wire.listener = session);
  }

  /** Connects and runs `use`. The handshake and each `ask` get `timeoutMs`. The connection survives only a success. */
  async #connected<T>(
    timeoutMs: number,
    signal: AbortSignal | undefined,
    use: (wire: Wire, ask: Ask, handshakeId: number) => Promise<T>,
  ): Promise<T> {
    let wire: Wire | undefined;
    let ended = false;
    let stopWatching: (() => void) | undefined;
    const connect = async (): Promise<[Wire, Ask, number]> => {
      const options = await this.#connectionOptions();
      if (ended) throw new Error('The connection is no longer wanted.');
      const connection = mysql.createConnection(options);
      const opened = (wire = new Wire(connection));
      await new Promise<void>((resolve, reject) => connection.connect((error) => (error ? reject(error) : resolve())));
      return [opened, asking(opened, timeoutMs), connection.threadId];
    };
    const late = (): never => {
      const culprit = wire ? 'the server' : 'the connection function';
      throw Object.assign(new Error(`no answer from ${culprit} in ${Math.round(timeoutMs)} ms`), { code: 'ETIMEDOUT' });
    };
    try {
      // The caller may keep the event loop busy for long, and the server's time starts after that.
      await undefined;
      signal?.throwIfAborted();
      const aborted = new Promise<never>(
        (_, reject) => (stopWatching = signal && onAbort(signal, () => reject(signal.reason))),
      );
      const link = await within(timeoutMs, Promise.race([connect(), aborted]), late);
      return await Promise.race([use(...link), aborted]);
    } catch (error) {
      ended = true;
      wire?.destroy(error as Error);
      throw error;
    } finally {
      stopWatching?.();
    }
  }

  async #connectionOptions(): Promise<ConnectionOptions> {
    const { connection, service, name } = this.config;
    const fresh = typeof connection === 'function' ? checkOptions(await connection(), 'connection') : {};
    const options = { maxPreparedStatements: PREPARED_STATEMENTS, ...this.#fixed, ...fresh };
    this.address = addressOf(options);
    const attributes = { program_name: service, app_thread: PROCESS_ID, app_pool: name };
    return { ...options, connectTimeout: 0, connectAttributes: { ...options.connectAttributes, ...attributes } };
  }

  #startKill(target: Session): void {
    const kill: Promise<void> = withoutContext(() => this.#kill(target)).then(() => void this.#kills.delete(kill));
    this.#kills.add(kill);
  }

  async #kill({ facts: { threadId, incarnation }, wire: { roundTripMs } }: Session): Promise<void> {
    const timeoutMs = KILL_TIMEOUT_MS + HANDSHAKE_ROUND_TRIPS * roundTripMs;
    let obstacle = 'a proxy hides which session it is';
    for (let attempt = 0; incarnation !== undefined && attempt < KILL_ATTEMPTS; attempt++) {
      if (attempt > 0) await pause(KILL_PAUSE_MS);
      try {
        const killed = await this.#connected(timeoutMs, undefined, async (wire, ask, handshakeId) => {
          const sameServer = (await probe(ask, handshakeId)).incarnation === incarnation;
          if (sameServer) await ask(`KILL CONNECTION ${threadId}`);
          wire.close();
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
    this.report({ type: 'kill-failed', threadId, message });
  }
}

/** Some proxies pass for a server, and then hang up or hang when two commands come at once. */
function tryPipelining(wire: Wire): Promise<void> {
  const limit = wire.dropAt(wire.dueAt(PIPELINE_PROBE_MS, 2));
  return new Promise((resolve, reject) => {
    wire.send('DO 1', Order.Pipelined);
    wire.send('DO 2', Order.Pipelined, (error) => {
      limit.cancel();
      if (error) reject(new PipeliningFailed());
      else resolve();
    });
  });
}

function addressOf({ socketPath, host, port, database }: ConnectionOptions): Address {
  const schema = database || undefined;
  return socketPath
    ? { host: socketPath, port: undefined, schema }
    : { host: host || 'localhost', port: Number(port) || 3306, schema };
}
