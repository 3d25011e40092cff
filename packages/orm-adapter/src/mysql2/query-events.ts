import { EventEmitter } from 'node:events';
import type { Readable } from 'node:stream';
import type { RowStream } from 'txbound/adapter';

/** What mysql2 returns for a query without a callback: `fields`, `result`, `error` and `end` events, or a stream. */
export class QueryEvents extends EventEmitter {
  readonly #rows: RowStream;
  #streamed = false;

  /** `answered` settles once the last row has been given to `rows`. */
  constructor(rows: RowStream, answered: Promise<unknown>) {
    super();
    this.#rows = rows;
    rows.on('fields', (fields: unknown) => this.emit('fields', fields));
    process.nextTick(() => this.#streamed || rows.on('data', (row: unknown) => this.emit('result', row)));
    void answered.then(
      () => this.#end(undefined),
      (error: Error) => this.#end(error),
    );
  }

  stream(): Readable {
    this.#streamed = true;
    return this.#rows;
  }

  #end(error: Error | undefined): void {
    const rows = this.#rows;
    rows.finish(error);
    // With no listener and no stream this throws, as in mysql2: a failed write must not pass unseen.
    if (error && (!this.#streamed || this.listenerCount('error') > 0)) this.emit('error', error);
    if (error || this.#streamed) this.emit('end');
    else rows.once('end', () => this.emit('end'));
  }
}
