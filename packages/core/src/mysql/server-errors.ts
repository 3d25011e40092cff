interface DriverError extends Error {
  readonly errno?: number;
  readonly sqlState?: string;
  readonly fatal?: boolean;
}

const ER = {
  CHECKREAD: 1020,
  DBACCESS_DENIED: 1044,
  ACCESS_DENIED: 1045,
  BAD_DB: 1049,
  SERVER_SHUTDOWN: 1053,
  PARSE_ERROR: 1064,
  NO_SUCH_THREAD: 1094,
  HOST_NOT_PRIVILEGED: 1130,
  ERROR_DURING_COMMIT: 1180,
  ERROR_DURING_ROLLBACK: 1181,
  TRANS_CACHE_FULL: 1197,
  LOCK_WAIT_TIMEOUT: 1205,
  LOCK_TABLE_FULL: 1206,
  LOCK_DEADLOCK: 1213,
  OPTION_PREVENTS_STATEMENT: 1290,
  ACCESS_DENIED_NO_PASSWORD: 1698,
  MUST_CHANGE_PASSWORD: 1820,
  READ_ONLY_MODE: 1836,
  MUST_CHANGE_PASSWORD_LOGIN: 1862,
  CONNECTION_KILLED: 1927,
  SERVER_GONE: 2006,
  SERVER_LOST: 2013,
  ROLLBACK_DURING_COMMIT: 3101,
  ACCOUNT_LOCKED: 3118,
  SESSION_WAS_KILLED: 3169,
  CLIENT_INTERACTION_TIMEOUT: 4031,
  MARIADB_ACCOUNT_LOCKED: 4151,
} as const;

const REJECTED_LOGINS = [
  ER.ACCESS_DENIED,
  ER.ACCESS_DENIED_NO_PASSWORD,
  ER.HOST_NOT_PRIVILEGED,
  ER.MUST_CHANGE_PASSWORD,
  ER.MUST_CHANGE_PASSWORD_LOGIN,
  ER.ACCOUNT_LOCKED,
  ER.MARIADB_ACCOUNT_LOCKED,
  ER.DBACCESS_DENIED,
  ER.BAD_DB,
];

const isOneOf = ({ errno }: DriverError, numbers: readonly number[]): boolean => numbers.includes(errno ?? 0);

/** Whether the server itself sent this error. The driver and the network have errors of their own. */
export function isFromServer(error: unknown): error is DriverError & { errno: number } {
  return error instanceof Error && 'sqlMessage' in error && ((error as DriverError).errno ?? 0) > 0;
}

/** After one of these, nothing is known about the statement that was running. A proxy forwards the 2000s. */
export function isConnectionLost(error: DriverError): boolean {
  return (
    error.fatal === true ||
    isOneOf(error, [ER.SERVER_SHUTDOWN, ER.CONNECTION_KILLED, ER.SESSION_WAS_KILLED, ER.CLIENT_INTERACTION_TIMEOUT]) ||
    isOneOf(error, [ER.SERVER_GONE, ER.SERVER_LOST]) ||
    error.sqlState === '08S01'
  );
}

/** Whether the error may have ended the whole transaction. An error packet carries no status to say so. */
export function endsTransaction(error: DriverError, rollsBackOnTimeout: boolean): boolean {
  return (
    isConnectionLost(error) ||
    /^(?:40|XA1)/.test(error.sqlState ?? '') ||
    isOneOf(error, [ER.LOCK_DEADLOCK, ER.LOCK_TABLE_FULL, ER.CHECKREAD, ER.TRANS_CACHE_FULL]) ||
    isOneOf(error, [ER.ERROR_DURING_COMMIT, ER.ERROR_DURING_ROLLBACK]) ||
    (rollsBackOnTimeout && error.errno === ER.LOCK_WAIT_TIMEOUT)
  );
}

/** Whether this answer to COMMIT proves that nothing was committed. */
export function refusesCommit(error: DriverError): boolean {
  return isReadOnly(error) || isOneOf(error, [ER.LOCK_DEADLOCK, ER.LOCK_WAIT_TIMEOUT, ER.ROLLBACK_DURING_COMMIT]);
}

/** 1290 also stands for other options, such as `--secure-file-priv`. */
export function isReadOnly(error: DriverError): boolean {
  return (
    error.errno === ER.READ_ONLY_MODE ||
    (error.errno === ER.OPTION_PREVENTS_STATEMENT && /read.only/i.test(error.message))
  );
}

export function failedAfterParsing(error: Error): boolean {
  return isFromServer(error) && error.errno !== ER.PARSE_ERROR;
}

export function isUnknownThread(error: unknown): boolean {
  return isFromServer(error) && error.errno === ER.NO_SUCH_THREAD;
}

/** Whether a failed connect will keep failing until somebody changes the account or the options. */
export function isRejectedLogin(error: unknown): boolean {
  return isFromServer(error) && isOneOf(error, REJECTED_LOGINS);
}
