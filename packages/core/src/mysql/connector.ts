import type { ConnectionOptions } from 'mysql2';
import { performance } from '../clock.js';
import type { Config } from '../config.js';
import { TxboundError } from '../errors.js';
import { PROCESS_ID } from '../ids.js';
import type { Report } from '../observe/events.js';
import type { Address } from '../observe/messages.js';
import { quoted } from '../text.js';
import { unlessAborted, within } from '../waiting.js';
import { Order } from './command.js';
import { assignmentsOf, checkOptions, overridden, type Assignments } from './connection-options.js';
import { createConnection, remedyFor } from './handshake.js';
import { Killer, type SideConnection } from './killer.js';
import { asking, probe, setting, type Ask } from './server-facts.js';
import { Session } from './session.js';
import { optionsFromUrl } from './url.js';
import { Wire } from './wire.js';

const CONNECT_TIMEOUT_MS = 5000;
const PIPELINE_PROBE_MS = 1500;
const DISTRUST_PIPELINING_MS = 10 * 60_000;
/** With the server's default of 151 connections, this stays below its limit of 16,382 prepared statements in all. */
const PREPARED_STATEMENTS = 100;

class PipeliningFailed extends Error {}

/** Opens the connections of one database. */
export class Connector {
  address: Address;

  readonly #fixed: ConnectionOptions;
  readonly #variables: Assignments;
  readonly #killer: Killer;
  /** One for each session that is open or opening. */
  readonly #seats = new Set<object>();
  #distrustedUntil = 0;

  /** Throws `INVALID_CONFIG`, and connects to nothing. */
  constructor(
    private readonly config: Config,
    private readonly report: Report,
    private readonly onReadOnly: () => void,
  ) {
    const { url, connection, sessionVariables } = config;
    const given = typeof connection === 'object' ? checkOptions(connection, 'connection') : {};
    this.#fixed = overridden(url ? optionsFromUrl(url) : {}, given);
    this.#variables = assignmentsOf(sessionVariables);
    this.address = addressOf(this.#fixed);
    this.#killer = new Killer((timeoutMs) => this.#connectSide(timeoutMs), report);
  }

  /** One failed probe may be a stall or a cut. Only a second, on a new connection, turns pipelining off. */
  async open(signal: AbortSignal, onLost: () => void, probesLeft = 2): Promise<Session> {
    const mode = performance.now() < this.#distrustedUntil ? 'proxy' : this.config.mode;
    const seat = {};
    await this.#takeSeat(seat, signal);
    try {
      const timeoutMs = this.#fixed.connectTimeout || CONNECT_TIMEOUT_MS;
      return await this.#connected(timeoutMs, signal, (...link) => this.#setUp(...link, mode, seat, onLost));
    } catch (error) {
      this.#seats.delete(seat);
      if (!(error instanceof PipeliningFailed) || signal.aborted) throw error;
      if (probesLeft <= 1 && performance.now() >= this.#distrustedUntil) {
        this.#distrustedUntil = performance.now() + DISTRUST_PIPELINING_MS;
        const message = `Something on the way to MySQL does not answer two commands at once, so new connections are in proxy mode for ten minutes. Set the option mode to 'proxy'.`;
        this.report({ type: 'pipelining-off', message });
      }
      return this.open(signal, onLost, probesLeft - 1);
    }
  }

  /** Call once every session is closed. */
  close(): Promise<void> {
    return this.#killer.close();
  }

  async #setUp(
    wire: Wire,
    ask: Ask,
    id: number,
    mode: Config['mode'],
    seat: object,
    onLost: () => void,
  ): Promise<Session> {
    const variables = this.#variables;
    if (variables.clauses.length > 0) await ask(setting(wire, [], variables));
    const facts = await probe(ask, id);
    if (facts.corrections.length > 0) await ask(`SET ${facts.corrections.join(', ')}`);
    if (mode === 'direct' || (mode === 'auto' && facts.direct)) wire.startPipelining();
    const session: Session = new Session(wire, facts, this.config, {
      variables,
      onLost,
      onReadOnly: this.onReadOnly,
      onDropped: (mayStillRun) => {
        this.#seats.delete(seat);
        if (mayStillRun) this.#killer.kill(session);
      },
      stop: () => this.#killer.stop(session),
    });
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
    const connect = async (): Promise<[Wire, Ask, number]> => {
      const options = await this.#connectionOptions();
      if (ended) throw new Error('The connection is no longer wanted.');
      const connection = createConnection(options);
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
      const link = await within(timeoutMs, unlessAborted(connect(), signal), late);
      return await unlessAborted(use(...link), signal);
    } catch (error) {
      ended = true;
      wire?.destroy(error as Error);
      const remedy = wire && remedyFor(error);
      if (!remedy) throw error;
      throw new TxboundError('INVALID_CONFIG', `Database ${quoted(this.config.name)}: ${remedy}.`, { cause: error });
    }
  }

  async #connectionOptions(): Promise<ConnectionOptions> {
    const { connection, service, name } = this.config;
    const fresh = typeof connection === 'function' ? checkOptions(await connection(), 'connection') : {};
    const options = { maxPreparedStatements: PREPARED_STATEMENTS, ...overridden(this.#fixed, fresh) };
    this.address = addressOf(options);
    const attributes = { program_name: service, app_thread: PROCESS_ID, app_pool: name };
    return { ...options, connectTimeout: 0, connectAttributes: { ...options.connectAttributes, ...attributes } };
  }

  #connectSide(timeoutMs: number): Promise<SideConnection> {
    return this.#connected(timeoutMs, undefined, async (wire, ask, handshakeId) => {
      const { incarnation } = await probe(ask, handshakeId);
      return { wire, ask, incarnation };
    });
  }

  /** Killed sessions count until they have left the server. With the side connection, that makes twice `poolSize`. */
  async #takeSeat(seat: object, signal: AbortSignal): Promise<void> {
    const { lingering } = this.#killer;
    const crowded = (): never => {
      throw new Error(
        `the server still has ${lingering.size} killed sessions of this pool, which may be waiting for a replica`,
      );
    };
    while (lingering.size > 0 && this.#seats.size + lingering.size + 1 >= 2 * this.config.poolSize) {
      await within(CONNECT_TIMEOUT_MS, unlessAborted(Promise.race(lingering), signal), crowded);
    }
    this.#seats.add(seat);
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
