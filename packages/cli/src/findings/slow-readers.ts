import type { Holder } from '../evidence/schema.js';
import type { Suspect } from './scene.js';

export const SLOW_READER_ACTION =
  'The rows are ready, and the client is slow to read them. Look at what consumes them, such as a stalled download. ' +
  'Put a time limit on it, or read in pages.';

export function awaitsReader({ awaiting }: Holder): boolean {
  return awaiting === "its stream's reader";
}

/** The server lists it as running, though its plan is not what takes the time. The second state is MariaDB's. */
export function awaitsClient({ state, holder }: Suspect): boolean {
  return state === 'Sending to client' || state === 'Writing to net' || (holder !== undefined && awaitsReader(holder));
}
