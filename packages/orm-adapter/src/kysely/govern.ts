import type * as library from 'kysely';
import type { Database } from 'txbound';
import { Sender } from '../mysql2/sender.js';
import { methods, requireParts } from '../private-parts.js';
import { dialectOn, type KyselyConnection } from './dialect.js';

type Library = Pick<typeof library, 'Kysely' | 'MysqlDialect' | 'TransactionBuilder' | 'ConnectionBuilder'>;
type Instance = library.Kysely<unknown>;
type Method = (this: object, ...args: unknown[]) => object;

/** The methods that return another instance of the same class. */
const DERIVING = {
  instance: ['withPlugin', 'withoutPlugins', 'withSchema', 'withTables', '$extendTables', '$omitTables', '$pickTables'],
  transaction: ['setAccessMode', 'setIsolationLevel'],
};

/** `createKysely`, for whichever build of Kysely the application has loaded. */
export function kyselyOn(kysely: Library, db: Database, config: object): unknown {
  const sender = new Sender(db, 'Kysely', 'createKysely');
  if ('dialect' in config) throw sender.invalid('"dialect" is replaced by the database. Remove it');
  const parts = methods(kysely.Kysely.prototype, 'getExecutor', 'startTransaction');
  requireParts('createKysely', 'Kysely 0.28 or 0.29', parts);

  class TransactionBuilder extends kysely.TransactionBuilder<unknown> {
    override execute<T>(callback: (trx: library.Transaction<unknown>) => Promise<T>): Promise<T> {
      return sender.attachment.around(callback, this.execute).run(() => super.execute(callback));
    }
  }

  class ConnectionBuilder extends kysely.ConnectionBuilder<unknown> {
    override execute<T>(callback: (db: Instance) => Promise<T>, ...options: never[]): Promise<T> {
      const onOneSession = async (pinned: Instance): Promise<T> => {
        await pinned.getExecutor().provideConnection((connection) => (connection as KyselyConnection).keepSession());
        return callback(become(pinned, Kysely));
      };
      return super.execute(onOneSession, ...options);
    }
  }

  class Kysely extends kysely.Kysely<unknown> {
    override transaction(): TransactionBuilder {
      return become(super.transaction(), TransactionBuilder);
    }

    override connection(): ConnectionBuilder {
      return become(super.connection(), ConnectionBuilder);
    }
  }

  keepClass(Kysely, DERIVING.instance);
  keepClass(TransactionBuilder, DERIVING.transaction);
  const dialect = dialectOn(sender, new kysely.MysqlDialect({ pool: undefined as never }));
  return new Kysely({ ...config, dialect });
}

/** Kysely constructs its own classes by name, and keeps their state private. */
function become<T>(object: object, subclass: { prototype: T }): T {
  return Object.setPrototypeOf(object, subclass.prototype as object) as T;
}

function keepClass(subclass: { prototype: object }, names: readonly string[]): void {
  const prototype = subclass.prototype as Record<string, Method | undefined>;
  for (const name of names) {
    const inherited = prototype[name];
    if (!inherited) continue;
    prototype[name] = function (...args) {
      return become(inherited.apply(this, args), subclass);
    };
  }
}
