import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { threadId } from 'node:worker_threads';

/** `host:pid:worker thread id`. */
export const PROCESS_ID = `${hostname()}:${process.pid}:${threadId}`;

const prefix = randomBytes(4).toString('hex');
let issued = 0;

/** An id for a transaction or another borrow, distinct across processes. */
export function nextId(): string {
  return `${prefix}-${++issued}`;
}
