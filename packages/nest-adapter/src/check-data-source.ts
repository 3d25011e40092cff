import { Logger } from '@nestjs/common';

interface Provider {
  readonly '@instanceof'?: unknown;
  readonly options?: {
    readonly type?: string;
    readonly dialect?: string;
    readonly driver?: object;
    readonly dialectModule?: object;
  };
}

/** The key that the entries for TypeORM and Sequelize put on the driver that they give their library. */
const OURS = Symbol.for('txbound.driver');

const isMysql = (kind: string | undefined): boolean => kind === 'mysql' || kind === 'mariadb';

/** Warns of an ORM that `@Transactional()` cannot reach. It may be meant, so it is no error. */
export function checkDataSource(provider: unknown): void {
  if (typeof provider !== 'object' || provider === null) return;
  const has = (key: string): boolean => Object.hasOwn(provider, key);
  if (has('@instanceof')) {
    const { '@instanceof': kind, options } = provider as Provider;
    if (kind !== Symbol.for('DataSource') || !isMysql(options?.type) || OURS in (options?.driver ?? {})) return;
    warn('A TypeORM data source', '`driver: typeormDriver(db)` from txbound/typeorm');
  } else if (has('connectionManager') && has('modelManager')) {
    const { options } = provider as Provider;
    if (!isMysql(options?.dialect) || OURS in (options?.dialectModule ?? {})) return;
    warn('A Sequelize instance', '`sequelizeOptions(db, options)` from txbound/sequelize');
  }
}

function warn(who: string, remedy: string): void {
  new Logger('txbound').warn(
    `${who} has a pool of its own, so its queries autocommit inside @Transactional() methods. To make them join, ` +
      `give it ${remedy}.`,
  );
}
