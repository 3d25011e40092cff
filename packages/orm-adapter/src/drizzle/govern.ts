import type { Pool } from 'mysql2';
import type { Database } from 'txbound';
import { connectSparingly, poolOf } from '../mysql2/pool.js';
import { Sender } from '../mysql2/sender.js';

interface Transactor {
  transaction(callback: (tx: Transactor) => Promise<unknown>, config?: unknown): Promise<unknown>;
}

/** `createDrizzle`, for whichever build of Drizzle the application has loaded. */
export function drizzleOn<Orm>(db: Database, config: object, create: (client: Pool) => Orm): Orm {
  const sender = new Sender(db, 'Drizzle', 'createDrizzle');
  if ('client' in config || 'connection' in config) {
    throw sender.invalid(
      '"client" and "connection" are replaced by the database. Give their options to createDatabase()',
    );
  }

  const govern = (target: Transactor): Transactor => {
    const own = target.transaction;
    target.transaction = function transaction(callback, options) {
      const call = sender.attachment.around(callback, transaction);
      return call.run(() => own.call(this, (tx) => callback(govern(tx)), options));
    };
    return target;
  };
  return govern(create(poolOf(sender, connectSparingly)) as Transactor) as Orm;
}
