/** The codes of monitoring plugins, which alerting tools already know. */
export const Exit = { ok: 0, warning: 1, critical: 2, unknown: 3 } as const;
export type ExitCode = (typeof Exit)[keyof typeof Exit];

/** Ends a command with a message for its user, and no stack. */
export class Failure extends Error {}

/** Node reports a host with several addresses as an AggregateError with no message, and fetch hides its cause. */
export function reasonOf(error: unknown): string {
  const { message, code, cause } = error as NodeJS.ErrnoException;
  return error instanceof TypeError && cause ? reasonOf(cause) : (message || String(code)).replace(/\.$/, '');
}
