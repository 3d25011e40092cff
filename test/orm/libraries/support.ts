import { createRequire } from 'node:module';
import mysql from 'mysql2';
import { onTestFinished } from 'vitest';

const ERROR_NAMES = createRequire(import.meta.resolve('mysql2'))('./lib/constants/errors.js');

export const CREATE = 'CREATE TABLE migrated (id INT PRIMARY KEY)';
export const FILL = 'INSERT INTO migrated SELECT 1 + SLEEP(0.3)';

export function ownPool(url, options) {
  const pool = mysql.createPool({ uri: url, ...options });
  onTestFinished(() => pool.promise().end());
  return pool;
}

/** The parts of `url`, as mysql2 names them. */
export function partsOf(url) {
  const { hostname: host, port, username: user, password, pathname } = new URL(url);
  return { host, port: Number(port), user, password, database: pathname.slice(1), allowPublicKeyRetrieval: true };
}

/** Builds a library's template from SQL with `?` in it. */
export const template = (tag, sql, values = []) => tag(sql.split('?'), ...values);

let savepoints = 0;

/** A nested transaction for a library that has none. `run` sends SQL. */
export async function inSavepoint(run, work) {
  const name = `\`nested ${savepoints++}\``;
  await run(`savepoint ${name}`);
  try {
    const result = await work();
    await run(`release savepoint ${name}`);
    return result;
  } catch (error) {
    await run(`rollback to ${name}`);
    throw error;
  }
}

/** The error of txbound or MySQL, out of the wrapper that a library puts round it. */
export function unwrapped(error) {
  const errno = error.meta?.driverAdapterError?.cause.originalCode;
  if (errno) return { code: ERROR_NAMES[errno] };
  return error.driverError ?? error.original ?? ('params' in error ? error.cause : error);
}

/** The code that `work` rejects with. */
export const codeOf = (work) =>
  Promise.resolve(work).then(
    () => 'no error',
    (error) => unwrapped(error).code ?? error,
  );
