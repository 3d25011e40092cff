import { Logger } from '@nestjs/common';

interface DataSource {
  readonly '@instanceof'?: unknown;
  readonly options: { readonly type: string; readonly driver?: object };
}

/** Warns of a TypeORM data source that `@Transactional()` cannot reach. It may be meant, so it is no error. */
export function checkDataSource(provider: unknown): void {
  if (typeof provider !== 'object' || provider === null || !Object.hasOwn(provider, '@instanceof')) return;
  const { '@instanceof': kind, options } = provider as DataSource;
  if (kind !== Symbol.for('DataSource') || !['mysql', 'mariadb'].includes(options.type)) return;
  if (options.driver && Symbol.for('txbound.driver') in options.driver) return;
  new Logger('txbound').warn(
    'A TypeORM data source has a pool of its own, so its queries autocommit inside @Transactional() methods. To make ' +
      'them join, give it `driver: typeormDriver(db)` from txbound/typeorm.',
  );
}
