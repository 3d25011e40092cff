import { Failure } from '../failure.js';

const MOST_MEGABYTES = 64;

/** The JSON in a file or a response. A complaint never quotes the content, which may be anything. */
export async function readJson(source: AsyncIterable<Uint8Array>): Promise<unknown> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of source) {
    size += chunk.length;
    if (size > MOST_MEGABYTES * 2 ** 20) throw new Failure(`it is larger than ${MOST_MEGABYTES} MB`);
    chunks.push(chunk);
  }
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(Buffer.concat(chunks)));
  } catch {
    throw new Failure(size === 0 ? 'it is empty' : 'it is cut short, damaged, or not JSON in UTF-8');
  }
}
