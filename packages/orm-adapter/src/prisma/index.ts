import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import type { Database } from 'txbound';
import { currentContext } from 'txbound/adapter';
import { databaseOptions } from '../mysql2/pool-options.js';
import { Sender } from '../mysql2/sender.js';
import { methods, requireParts } from '../private-parts.js';
import { mariadbPool } from './mariadb-pool.js';

interface Request {
  readonly action: string;
  readonly transaction?: { readonly kind: 'batch' | 'itx'; readonly lock?: object };
}

interface Loader {
  readonly options: object;
  request(request: Request): Promise<unknown>;
}

interface Client {
  readonly _requestHandler?: { dataloader: Pick<Loader, 'request'> };
  $transaction(work: unknown, options?: unknown): Promise<unknown>;
}

type OptionsOf<Class extends new (options: never) => object> = Omit<
  NonNullable<ConstructorParameters<Class>[0]>,
  'adapter' | 'accelerateUrl'
>;

/** The actions that Prisma runs with no transaction of its own. */
const NEVER_BEGINS = /^(?:find|count|aggregate|groupBy|queryRaw|executeRaw)/;

/** An instance of the generated `PrismaClient`, or of a subclass, on `db`. Disconnecting it leaves `db` open. */
export function createPrisma<Class extends new (options: never) => object>(
  db: Database,
  PrismaClient: Class,
  options: OptionsOf<Class> = {} as OptionsOf<Class>,
): InstanceType<Class> {
  const sender = new Sender(db, 'Prisma', 'createPrisma');
  if (typeof PrismaClient !== 'function') throw sender.invalid('expected the generated PrismaClient class');
  if ('adapter' in options || 'accelerateUrl' in options) {
    throw sender.invalid('"adapter" and "accelerateUrl" are replaced by the database. Remove them');
  }

  class Governed extends (PrismaClient as unknown as new (options: object) => Client) {
    override $transaction(work: unknown, settings?: unknown): Promise<unknown> {
      const call = sender.attachment.around(typeof work === 'function' ? work : undefined, this.$transaction);
      return call.run(() => super.$transaction(work, settings));
    }
  }

  const { database } = databaseOptions(sender);
  const client = new Governed({ ...options, adapter: new PrismaMariaDb(mariadbPool(sender) as never, { database }) });
  const handler = client._requestHandler;
  const loader = handler?.dataloader as Loader | undefined;
  requireParts('createPrisma', 'Prisma 7', {
    ...methods(loader, 'request'),
    ...methods(loader?.options, 'singleLoader', 'batchLoader', 'batchBy'),
    '_requestHandler.dataloader': String((handler as Partial<Loader> | undefined)?.request).includes(
      'this.dataloader.request(',
    ),
  });
  handler!.dataloader = loaderForEachContext(loader!, sender);
  return client as InstanceType<Class>;
}

/** Prisma sends all that is asked for in one tick from the first caller's context, and so in that caller's transaction. */
function loaderForEachContext(shared: Loader, sender: Sender): Pick<Loader, 'request'> {
  const Loader = shared.constructor as new (options: object) => Loader;
  const loaders = new WeakMap<object, Loader>();
  return {
    request: function request(asked) {
      const { action, transaction } = asked;
      // Such a write is a transaction of Prisma's own, and is never batched.
      if (!transaction && !NEVER_BEGINS.test(action)) {
        return sender.attachment.around(undefined, request).run(() => shared.request(asked));
      }
      // The members of `$transaction([...])` must stay together, wherever an extension sends each from.
      const key = transaction?.lock ?? currentContext().key;
      let loader = loaders.get(key);
      if (!loader) loaders.set(key, (loader = new Loader(shared.options)));
      return loader.request(asked);
    },
  };
}
