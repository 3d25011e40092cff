import { Readable } from 'node:stream';
import { setImmediate } from '../clock.js';
import { SavedContext } from '../context/frame.js';
import { TxboundError } from '../errors.js';

const MOST_BUFFERED_ROWS = 100_000;
const MOST_BUFFERED_BYTES = 64 * 1024 * 1024;

/** The connection that the rows come from. */
export interface RowSource {
  bytesRead(): number;
  pause(): void;
  resume(): void;
}

/** The rows of one statement, with back-pressure. */
export class RowStream extends Readable {
  /** Called as rows arrive, at both ends of each turn of the event loop that brings any. */
  onProgress: (() => void) | undefined;
  /** Called if the stream is destroyed before its statement has ended. The remaining rows are discarded. */
  onAbandoned: (() => void) | undefined;

  /** Whether any of its answer has come. */
  started = false;

  // Listeners would otherwise run in the socket's context, where their statements would autocommit.
  readonly #context = new SavedContext('txbound.stream');
  #source: RowSource | undefined;
  #paused = false;
  #finished = false;
  #progressing = false;
  /** The source's byte count when back-pressure was lifted. */
  #hurriedAt: number | undefined;

  constructor(highWaterMark: number | undefined) {
    super({ objectMode: true, highWaterMark });
    // The library ends a forgotten stream with an error, which must not crash the process.
    this.on('error', () => undefined);
  }

  override emit(event: string | symbol, ...args: unknown[]): boolean {
    if (event === 'fields') this.started = true;
    // `read` emits each row as data, heard or not.
    if (event === 'data' && this.listenerCount(event) === 0) return false;
    return this.#context.runInAsyncScope(super.emit, this, event, ...args);
  }

  /** Whether the connection is paused until the reader catches up. */
  get heldBack(): boolean {
    return this.#paused;
  }

  attach(source: RowSource): void {
    this.#source = source;
    if (this.#hurriedAt !== undefined) this.#hurriedAt = source.bytesRead();
  }

  /** Something waits for the connection, and the reader may be waiting for that: buffer the rest. */
  hurry(): void {
    this.#hurriedAt ??= this.#source?.bytesRead() ?? 0;
    this._read();
  }

  receive(row: unknown): void {
    if (this.destroyed || !this.#source) return;
    if (!this.#progressing) this.#noteProgress();
    if (this.push(row) || this.destroyed) return;
    if (this.#hurriedAt === undefined) {
      this.#paused = true;
      this.#source.pause();
    } else if (
      this.readableLength > MOST_BUFFERED_ROWS ||
      this.#source.bytesRead() - this.#hurriedAt > MOST_BUFFERED_BYTES
    ) {
      this.destroy(overflow());
    }
  }

  finish(error?: Error): void {
    this.#finished = true;
    if (error) this.destroy(error);
    else this.push(null);
  }

  /** Lets go of the connection, so that a later read cannot disturb its next user. */
  detach(): void {
    const source = this.#source;
    this.#source = undefined;
    if (this.#paused) source?.resume();
  }

  override _read(): void {
    if (!this.#paused) return;
    this.#paused = false;
    this.#source?.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#finished) this.onAbandoned?.();
    this._read();
    done(error);
  }

  #noteProgress(): void {
    this.#progressing = true;
    this.onProgress?.();
    setImmediate(() => {
      this.#progressing = false;
      if (!this.#finished) this.onProgress?.();
    });
  }
}

function overflow(): TxboundError {
  return new TxboundError(
    'STATEMENT_REFUSED',
    'A stream was still open when its connection was needed for other work, and its unread rows passed the buffer of ' +
      '100,000 rows or 64 MiB. Read in pages with LIMIT, or stream outside the transaction.',
  );
}
