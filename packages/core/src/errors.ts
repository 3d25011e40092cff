import { isNativeError } from 'node:util/types';

export type TxboundErrorCode =
  | 'POOL_TIMEOUT'
  | 'POOL_QUEUE_FULL'
  | 'POOL_DEADLOCK'
  | 'POOL_CLOSED'
  | 'TX_TIMEOUT'
  | 'TX_ABORTED'
  | 'TX_CLOSED'
  | 'TX_ROLLBACK_ONLY'
  | 'TX_PROPAGATION'
  | 'COMMIT_UNKNOWN'
  | 'SLOW_DEPENDENCY'
  | 'STATEMENT_REFUSED'
  | 'INVALID_CONFIG';

/** The library's one error class. Errors from MySQL and from the application pass through as they are. */
export class TxboundError extends Error {
  readonly code: TxboundErrorCode;

  constructor(code: TxboundErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
TxboundError.prototype.name = 'TxboundError';

/** Under Jest, the errors that Node makes are of another realm, and so no instances of `Error`. */
export function isError(value: unknown): value is Error {
  return value instanceof Error || isNativeError(value);
}

export function hasCode(error: unknown, code: TxboundErrorCode): error is TxboundError {
  return error instanceof TxboundError && error.code === code;
}

/** Whether the server itself sent this error. The driver and the network have errors of their own. */
export function isFromServer(error: unknown): error is Error & { errno: number } {
  return isError(error) && 'sqlMessage' in error && Number((error as { errno?: unknown }).errno) > 0;
}

const DEEPEST_CAUSE = 8;

/** TypeORM keeps the driver's error in `driverError`, Sequelize in `parent` and `original`, and Prisma in `meta`. */
type Wrapper = Error & {
  driverError?: unknown;
  parent?: unknown;
  original?: unknown;
  meta?: { driverAdapterError?: unknown };
};

/** An error and those that it wraps, outermost first: query builders and applications wrap the driver's. */
export function chainOf(error: unknown): Error[] {
  const chain: Error[] = [];
  for (let at = error; isError(at) && chain.push(at) < DEEPEST_CAUSE;) {
    const { driverError, parent, original, meta, cause } = at as Wrapper;
    at = driverError ?? parent ?? original ?? meta?.driverAdapterError ?? cause;
  }
  return chain;
}

/** Says what kind of error this is without its message, which may quote a statement's values. */
export function errorType(error: unknown): string {
  if (!isError(error)) return '_OTHER';
  return 'code' in error && typeof error.code === 'string' ? error.code : error.name;
}
