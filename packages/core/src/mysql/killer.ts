import { clearTimeout, pause } from '../clock.js';
import { withoutContext } from '../context/frame.js';
import { errorType } from '../errors.js';
import type { Report } from '../observe/events.js';
import { after } from '../waiting.js';
import { isUnknownThread } from './server-errors.js';
import type { Ask } from './server-facts.js';
import { HANDSHAKE_ROUND_TRIPS, type Session } from './session.js';
import type { Wire } from './wire.js';

const TIMEOUT_MS = 2000;
const ATTEMPTS = 3;
const PAUSE_MS = 200;
/** How long the side connection stays open unused. Aborts come in floods, and each must not cost a connect. */
const KEEP_MS = 2000;

/** A connection outside the pool, which is needed exactly when the pool's are stuck. */
export interface SideConnection {
  readonly wire: Wire;
  readonly ask: Ask;
  readonly incarnation: string | undefined;
}

class OtherServer extends Error {}

/** Stops statements and kills sessions, all over one side connection. */
export class Killer {
  /** One for each dropped session that the server may still have. It resolves when that has gone. */
  readonly lingering = new Set<Promise<void>>();

  readonly #kills = new Set<Promise<unknown>>();
  readonly #idleTimers = new Map<Wire, NodeJS.Timeout | undefined>();
  #side: Promise<SideConnection> | undefined;
  #closed = false;

  constructor(
    private readonly connect: (timeoutMs: number) => Promise<SideConnection>,
    private readonly report: Report,
  ) {}

  /** Once this has resolved, it can hit no later statement. It is not for a session behind a proxy. */
  async stop(target: Session): Promise<void> {
    await withoutContext(() => this.#ask(target, `KILL QUERY ${target.facts.threadId}`));
  }

  kill(target: Session): void {
    const killed = withoutContext(() => this.#kill(target)).finally(() => this.#kills.delete(killed));
    const gone: Promise<void> = withoutContext(async () => {
      // A server that cannot be asked is given the benefit of the doubt.
      if (await killed) await this.#outlast(target).catch(() => undefined);
      this.lingering.delete(gone);
    });
    this.#kills.add(killed);
    this.lingering.add(gone);
  }

  /** Waits for the KILLs that are under way, but not for their effect. */
  async close(): Promise<void> {
    await Promise.all(this.#kills);
    this.#closed = true;
    await this.#side?.catch(() => undefined);
    for (const wire of this.#idleTimers.keys()) this.#hangUp(wire);
  }

  /** Resolves to whether the server had the session. */
  async #kill(target: Session): Promise<boolean> {
    const { threadId, incarnation } = target.facts;
    let obstacle = 'a proxy hides which session it is';
    for (let attempt = 0; incarnation !== undefined && attempt < ATTEMPTS; attempt++) {
      if (attempt > 0) await pause(PAUSE_MS);
      try {
        await this.#ask(target, `KILL CONNECTION ${threadId}`);
        return true;
      } catch (error) {
        if (isUnknownThread(error)) return false;
        obstacle = error instanceof OtherServer ? error.message : `a second connection failed (${errorType(error)})`;
      }
    }
    const message = `MySQL thread ${threadId} was dropped but not killed: ${obstacle}. Its statement may keep its locks until it ends.`;
    this.report({ type: 'kill-failed', threadId, message });
    return false;
  }

  /** A killed session stays while it rolls back, or while its COMMIT waits for a replica. */
  async #outlast(target: Session): Promise<void> {
    const sql = `SELECT ID FROM information_schema.PROCESSLIST WHERE ID = ${target.facts.threadId}`;
    for (let pauseMs = 5; !this.#closed; pauseMs = Math.min(2 * pauseMs, PAUSE_MS)) {
      if ((await this.#ask(target, sql)).length === 0) return;
      await pause(pauseMs, undefined, { ref: false });
    }
  }

  /** A thread id means something only on the server that gave it out. */
  async #ask({ facts, wire }: Session, sql: string): Promise<string[]> {
    const opening = (this.#side ??= this.#open(wire));
    try {
      const side = await opening;
      if (side.incarnation !== facts.incarnation) {
        throw new OtherServer('a second connection reaches another server, or one that has restarted');
      }
      return await side.ask(sql).finally(() => this.#idleTimers.get(side.wire)?.refresh());
    } catch (error) {
      if (this.#side === opening && !isUnknownThread(error)) this.#side = undefined;
      throw error;
    }
  }

  async #open({ roundTripMs, pipelines }: Wire): Promise<SideConnection> {
    const side = await this.connect(TIMEOUT_MS + HANDSHAKE_ROUND_TRIPS * roundTripMs);
    const { wire } = side;
    // This call's own promise, which nothing replaces before it has settled.
    const opening = this.#side;
    if (pipelines) wire.startPipelining();
    const whenUnused = (): void => {
      if (wire.inFlight.length > 0 && !wire.lost) return;
      if (this.#side === opening) this.#side = undefined;
      this.#hangUp(wire);
    };
    this.#idleTimers.set(wire, after(KEEP_MS, whenUnused)?.unref());
    return side;
  }

  #hangUp(wire: Wire): void {
    clearTimeout(this.#idleTimers.get(wire));
    this.#idleTimers.delete(wire);
    wire.close();
  }
}
