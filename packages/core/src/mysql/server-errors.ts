import { isFromServer } from '../errors.js';

interface DriverError extends Error {
  readonly errno?: number;
  readonly sqlState?: string;
  readonly fatal?: boolean;
}

const ER = {
  CHECKREAD: 1020,
  DBACCESS_DENIED: 1044,
  ACCESS_DENIED: 1045,
  UNKNOWN_COMMAND: 1047,
  BAD_DB: 1049,
  SERVER_SHUTDOWN: 1053,
  PARSE_ERROR: 1064,
  NO_SUCH_THREAD: 1094,
  HOST_NOT_PRIVILEGED: 1130,
  PACKET_TOO_LARGE: 1153,
  ERROR_DURING_COMMIT: 1180,
  ERROR_DURING_ROLLBACK: 1181,
  TRANS_CACHE_FULL: 1197,
  LOCK_WAIT_TIMEOUT: 1205,
  LOCK_TABLE_FULL: 1206,
  LOCK_DEADLOCK: 1213,
  OPTION_PREVENTS_STATEMENT: 1290,
  ACCESS_DENIED_NO_PASSWORD: 1698,
  READ_ONLY_TRANSACTION: 1792,
  MUST_CHANGE_PASSWORD: 1820,
  READ_ONLY_MODE: 1836,
  MUST_CHANGE_PASSWORD_LOGIN: 1862,
  CONNECTION_KILLED: 1927,
  SERVER_GONE: 2006,
  SERVER_LOST: 2013,
  RUN_HOOK_ERROR: 3100,
  ROLLBACK_DURING_COMMIT: 3101,
  ACCOUNT_LOCKED: 3118,
  SESSION_WAS_KILLED: 3169,
  CLIENT_INTERACTION_TIMEOUT: 4031,
  MARIADB_ACCOUNT_LOCKED: 4151,
} as const;

const is = ({ errno }: DriverError, ...numbers: number[]): boolean => numbers.includes(errno ?? 0);

/** After one of these the connection is of no more use. A proxy forwards the 2000s. */
export function isConnectionLost(error: DriverError): boolean {
  const ended = is(
    error,
    ER.SERVER_SHUTDOWN,
    ER.CONNECTION_KILLED,
    ER.SESSION_WAS_KILLED,
    ER.CLIENT_INTERACTION_TIMEOUT,
  );
  return ended || error.fatal === true || error.sqlState === '08S01' || is(error, ER.SERVER_GONE, ER.SERVER_LOST);
}

/** Whether the server turned the command away unread, as a Galera node does when it has left its cluster. */
export function wasNotRun(error: DriverError): boolean {
  return is(error, ER.UNKNOWN_COMMAND, ER.PACKET_TOO_LARGE);
}

/** Whether the error says that the server has rolled the transaction back. */
function reportsRollback(error: DriverError): boolean {
  const byNumber = is(error, ER.LOCK_DEADLOCK, ER.CHECKREAD, ER.TRANS_CACHE_FULL, ER.ROLLBACK_DURING_COMMIT);
  return byNumber || /^(?:40(?!003)|XA1)/.test(error.sqlState ?? '');
}

/** Whether the error may have ended the whole transaction. An error packet carries no status to say so. */
export function endsTransaction(error: DriverError, rollsBackOnTimeout: boolean): boolean {
  if (isConnectionLost(error) || reportsRollback(error) || error.sqlState === '40003') return true;
  const perhaps = is(error, ER.LOCK_TABLE_FULL, ER.ERROR_DURING_COMMIT, ER.ERROR_DURING_ROLLBACK, ER.RUN_HOOK_ERROR);
  return perhaps || (rollsBackOnTimeout && is(error, ER.LOCK_WAIT_TIMEOUT));
}

/** Whether this answer to COMMIT proves that nothing was committed. A replication hook can also fail after it. */
export function refusesCommit(error: DriverError): boolean {
  if (is(error, ER.RUN_HOOK_ERROR)) return !error.message.includes("'after_");
  return reportsRollback(error) || wasNotRun(error) || isReadOnly(error, false) || is(error, ER.LOCK_WAIT_TIMEOUT);
}

/** Whether the server refuses writes. 1290 also stands for other options, such as `--secure-file-priv`. */
export function isReadOnly(error: DriverError, askedForReadOnly: boolean): boolean {
  if (is(error, ER.READ_ONLY_TRANSACTION)) return !askedForReadOnly;
  return is(error, ER.READ_ONLY_MODE) || (is(error, ER.OPTION_PREVENTS_STATEMENT) && /read.only/i.test(error.message));
}

export function failedAfterParsing(error: Error): boolean {
  return isFromServer(error) && !is(error, ER.PARSE_ERROR);
}

export function isUnknownThread(error: unknown): boolean {
  return isFromServer(error) && is(error, ER.NO_SUCH_THREAD);
}

/** Whether a failed connect will keep failing until somebody changes the account or the options. */
export function isRejectedLogin(error: unknown): boolean {
  return (
    isFromServer(error) &&
    (is(error, ER.ACCESS_DENIED, ER.ACCESS_DENIED_NO_PASSWORD, ER.HOST_NOT_PRIVILEGED, ER.DBACCESS_DENIED, ER.BAD_DB) ||
      is(error, ER.MUST_CHANGE_PASSWORD, ER.MUST_CHANGE_PASSWORD_LOGIN, ER.ACCOUNT_LOCKED, ER.MARIADB_ACCOUNT_LOCKED))
  );
}
