import type { PoolOptions } from 'mysql2';
import type { Options, Sequelize } from 'sequelize';
import { Connection } from '../mysql2/connection.js';
import { PlainHandle } from '../mysql2/handle.js';
import { adoptConnectionOptions } from '../mysql2/pool-options.js';
import { connectSparingly } from '../mysql2/pool.js';
import type { Sender } from '../mysql2/sender.js';
import { methods, requireParts } from '../private-parts.js';
import { countingChangedRows, type QueryClass } from './changed-rows.js';
import { governTransactions } from './transactions.js';

interface Internals {
  readonly options: Options & { keepDefaultTimezone?: boolean; showWarnings?: boolean };
  readonly config: { host?: string; port?: number; username?: string; password?: string; database?: string };
  readonly dialect: { Query: QueryClass };
  readonly connectionManager: { readonly constructor: { _typecast?: (...args: unknown[]) => unknown } };
  hasHook(name: string): boolean;
  addHook(name: string, ...rest: unknown[]): unknown;
  runHooks(name: string, ...args: unknown[]): Promise<void>;
}

/** `logging` is among the options of each query, and of nothing else that asks for a connection. */
interface Purpose {
  readonly logging?: unknown;
  readonly showWarnings?: boolean;
}

const CONNECTION_HOOKS = ['beforeConnect', 'afterConnect', 'beforeDisconnect', 'afterDisconnect'];

/** Gives `sequelize` the connections of `sender`, set up as its own would be. Only `sequelize` is changed. */
export function govern(sequelize: Sequelize, sender: Sender): void {
  const internals = sequelize as unknown as Internals;
  const { options, config, dialect, connectionManager } = internals;
  const { _typecast } = connectionManager.constructor;
  requireParts('txbound/sequelize', 'Sequelize 6', {
    ...methods(connectionManager, 'getConnection', 'releaseConnection'),
    ...methods(dialect.Query?.prototype, 'run', 'formatResults', 'isUpsertQuery'),
    _typecast,
  });
  refuseConnectionHooks(internals, sender);

  const { timezone = '+00:00' } = options;
  const isNamedZone = timezone.includes('/');
  const offsetNow = isNamedZone ? offsetsOf(timezone) : () => timezone;
  const setTimeZone = (): void => void (options.keepDefaultTimezone || sender.attachment.useTimeZone(offsetNow()));
  setTimeZone();
  const { host, port, username: user, password, database } = config;
  adoptConnectionOptions(sender, {
    ...{ host, port, user, password, database },
    // mysql2 takes a name for UTC.
    timezone: isNamedZone ? 'Z' : timezone,
    typeCast: _typecast?.bind(connectionManager),
    supportBigNumbers: true,
    ...(options.dialectOptions as PoolOptions),
  });

  Object.assign(connectionManager, {
    async getConnection(purpose: Purpose = {}): Promise<Connection> {
      if (isNamedZone) setTimeZone();
      if (internals.hasHook('beforePoolAcquire')) await internals.runHooks('beforePoolAcquire', purpose);
      const isOneStatement = 'logging' in purpose && !purpose.showWarnings && !options.showWarnings;
      const connection = isOneStatement
        ? new Connection(sender, new PlainHandle(sender))
        : await connectSparingly(sender, this.getConnection);
      if (internals.hasHook('afterPoolAcquire')) await internals.runHooks('afterPoolAcquire', connection, purpose);
      return connection;
    },
    releaseConnection: async (connection: Connection) => connection.release(),
    destroyConnection: async (connection: Connection) => connection.destroy(),
  });
  dialect.Query = countingChangedRows(dialect.Query);
  governTransactions(sequelize, sender);
}

/** Returns what gives the zone's present offset, such as `+02:00`. */
function offsetsOf(timeZone: string): () => string {
  const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
  return () => format.format().split('GMT')[1] || '+00:00';
}

function refuseConnectionHooks(sequelize: Internals, sender: Sender): void {
  const refuse = (name: string): never => {
    throw sender.invalid(
      `the hook "${name}" would never run. Give createDatabase() sessionVariables, or a connection function`,
    );
  };
  for (const name of CONNECTION_HOOKS) if (sequelize.hasHook(name)) refuse(name);
  const { addHook } = sequelize;
  sequelize.addHook = (name, ...rest) =>
    CONNECTION_HOOKS.includes(name) ? refuse(name) : addHook.call(sequelize, name, ...rest);
}
