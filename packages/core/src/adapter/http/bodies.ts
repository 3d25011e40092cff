import { Readable } from 'node:stream';
import type { UnderlyingSource } from 'node:stream/web';
import type { Context } from '../context.js';

export function isStream(body: unknown): boolean {
  return body instanceof Readable || body instanceof ReadableStream || body instanceof Response;
}

/** Resolves once `body` has its first chunk, or is over. It reads nothing. */
export function firstChunkOf(body: Readable): Promise<void> {
  return new Promise((resolve) => {
    const started = (): void => {
      body.off('readable', started).off('close', started);
      resolve();
    };
    if (body.readable && body.readableLength === 0) body.on('readable', started).on('close', started);
    else resolve();
  });
}

/** The same chunks, each read in `context`. The first is asked for now. */
export function readIn(context: Context, body: ReadableStream): { stream: ReadableStream; first: Promise<unknown> } {
  const reader = body.getReader();
  const first = reader.read();
  let ahead: typeof first | undefined = first;
  const source: UnderlyingSource<unknown> = {
    async pull(controller) {
      const { done, value } = await (ahead ?? context.run(() => reader.read()));
      ahead = undefined;
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: (reason) => reader.cancel(reason),
  };
  return { stream: new ReadableStream(source, { highWaterMark: 0 }), first };
}

/** Frees whatever feeds a stream that nobody will read. */
export function discard(body: unknown): void {
  const stream = body instanceof Response ? body.body : body;
  if (stream instanceof Readable) stream.destroy();
  else if (stream instanceof ReadableStream) stream.cancel().catch(() => undefined);
}
