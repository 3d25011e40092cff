export type { DatabaseOptions } from './config.js';
export { createDatabase } from './database/database.js';
export type {
  CloseOptions,
  ConnectionScopeOptions,
  Database,
  Rows,
  StatementOptions,
  StreamOptions,
} from './database/database.js';
export { TxboundError, type TxboundErrorCode } from './errors.js';
export type { TxboundEvent } from './events.js';
export { forbidHttp, type ForbidHttpOptions } from './guard/forbid-http.js';
export { SlowDependency, slowDependency, type SlowDependencyOptions } from './guard/slow-dependency.js';
export { monitor } from './monitor/monitor.js';
export { detach, withRequest, type RequestOptions } from './request.js';
export type { Holder, PoolCounts, RouteUsage, Snapshot, WaiterGroup } from './snapshot.js';
export { inTransaction, Transactional } from './transaction/decorator.js';
export { afterCommit, afterRollback } from './transaction/hooks.js';
export type { TransactionInfo } from './transaction/info.js';
export type { Isolation, Propagation, TransactionOptions } from './transaction/options.js';
export { withRollback } from './transaction/with-rollback.js';
export { currentTransaction, withTransaction } from './transaction/with-transaction.js';
