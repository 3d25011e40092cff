import type { ServerFacts } from './server-facts.js';
import { tagVariable, type Tag } from './tag.js';
import { Order, Status, type Wire } from './wire.js';

/** The largest `wait_timeout` that every platform takes. */
const LONGEST_SILENCE_S = 2_147_483;
const UNKNOWN = Symbol('unknown');

/**
 * The three things that the library sets on a session, and sends only when they change:
 * - `autocommit`, which is 0 for transactions on a direct connection, so that they need no BEGIN;
 * - the tag in `@app_thread`, on a direct connection only, since a user variable defeats a proxy's multiplexing;
 * - how long the server puts up with silence, which frees the locks of a frozen process.
 */
export class SessionSettings {
  /** Behind a proxy a change costs a round trip, so a session rests at the limit that most transactions want. */
  readonly restingSilenceS: number;

  readonly #wire: Wire;
  readonly #facts: ServerFacts;
  #autocommit: boolean | typeof UNKNOWN = true;
  #tag: Tag | undefined | typeof UNKNOWN;
  #silenceS: number | typeof UNKNOWN;

  constructor(wire: Wire, facts: ServerFacts, usualMaxAgeMs: number) {
    this.#wire = wire;
    this.#facts = facts;
    this.#silenceS = facts.waitTimeoutS;
    this.restingSilenceS = this.#silenceFor(wire.pipelines ? Infinity : usualMaxAgeMs);
  }

  get autocommits(): boolean {
    return this.#autocommit === true;
  }

  get atRest(): boolean {
    return this.#tag === undefined && this.#silenceS === this.restingSilenceS;
  }

  /** On a direct connection, nothing follows until the server has confirmed that it no longer autocommits. */
  forTransaction(tag: Tag, onFailure: (error: Error) => void): void {
    this.#change(false, tag, this.#silenceFor(tag.maxAgeMs), (error) => error && onFailure(error));
  }

  /** Call only between transactions, since `autocommit = 1` commits. `maxAgeMs` is undefined for the resting limit. */
  forStatement(tag: Tag | undefined, maxAgeMs: number | undefined): void {
    const silenceS = maxAgeMs === undefined ? this.restingSilenceS : this.#silenceFor(maxAgeMs);
    this.#change(true, tag, silenceS, (error) => error && this.#wire.destroy(error));
  }

  /** For a session that is held but not in use. */
  forWaiting(tag: Tag): void {
    this.#change(this.#autocommit, tag, this.#silenceFor(tag.maxAgeMs), (error) => error && this.#wire.destroy(error));
  }

  /** Removes the last borrower's tag and time limit. */
  rest(): Promise<void> {
    return new Promise((resolve, reject) =>
      this.#change(this.#autocommit, undefined, this.restingSilenceS, (error) => (error ? reject(error) : resolve())),
    );
  }

  wereReset(): void {
    this.#autocommit = true;
    this.#tag = undefined;
    this.#silenceS = this.#facts.waitTimeoutS;
  }

  /** A second more than the limit, so that a process that is not frozen gets there first. */
  #silenceFor(maxAgeMs: number): number {
    return maxAgeMs === Infinity
      ? this.#facts.waitTimeoutS
      : Math.min(LONGEST_SILENCE_S, Math.ceil(maxAgeMs / 1000) + 1);
  }

  #change(
    autocommit: boolean | typeof UNKNOWN,
    tag: Tag | undefined,
    silenceS: number,
    done: (error?: Error) => void,
  ): void {
    const wire = this.#wire;
    const direct = wire.pipelines;
    const stopsAutocommit = direct && autocommit === false && this.#autocommit !== false;
    let clauses = '';
    if (direct && autocommit !== this.#autocommit) {
      clauses += `, autocommit = ${autocommit ? 1 : 0}`;
      this.#autocommit = autocommit;
    }
    if (direct && tag !== this.#tag) {
      clauses += `, @app_thread = ${tag ? `'${tagVariable(tag)}'` : 'NULL'}`;
      this.#tag = tag;
    }
    if (silenceS !== this.#silenceS) {
      // A process that freezes while a result is on its way blocks the server in a write, where wait_timeout does not run.
      const writeS = silenceS === this.#facts.waitTimeoutS ? this.#facts.writeTimeoutS : silenceS;
      clauses += `, wait_timeout = ${silenceS}, net_write_timeout = ${writeS}`;
      this.#silenceS = silenceS;
    }
    if (clauses === '') return done();

    const command = wire.send(`SET${clauses.slice(1)}`, stopsAutocommit ? Order.Blocks : Order.Pipelined, (error) => {
      // A proxy may refuse the time limit. It is a backstop there, and no reason to fail.
      if (error && !direct && !wire.lost && command.state === 'answered') return done();
      const failure = error ?? (stopsAutocommit && wire.status & Status.Autocommit ? autocommitIgnored() : undefined);
      if (failure) this.#silenceS = UNKNOWN;
      if (failure && direct) this.#autocommit = this.#tag = UNKNOWN;
      done(failure);
    });
  }
}

function autocommitIgnored(): Error {
  return new Error("The server accepted SET autocommit = 0 and still autocommits. Set the option mode to 'proxy'.");
}
