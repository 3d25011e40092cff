import { randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

/** The client's `x-request-id`, else a new id. It is the client's text: whatever prints or sends it encodes it. */
export function requestIdOf({ headers }: Pick<IncomingMessage, 'headers'>): string {
  return headers['x-request-id']?.toString() || randomUUID();
}
