import { randomUUID } from 'node:crypto';
import { Inject, Module, type DynamicModule, type FactoryProvider, type OnApplicationShutdown } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { createDatabase, type Database, type DatabaseOptions } from 'txbound';
import { z } from 'zod';
import { check, text } from 'txbound/adapter';
import { DatabaseNames, SharedModule } from './shared-module.js';
import { DEFAULT_NAME, getDatabaseToken } from './tokens.js';

export interface TxboundModuleOptions extends DatabaseOptions {
  /** How long running work and hooks get at shutdown. Default 10,000. */
  graceMs?: number | string | undefined;
}

export interface TxboundModuleAsyncOptions {
  /** Given here and not by the factory, because Nest needs the token first. Default `default`. */
  name?: string | undefined;
  imports?: DynamicModule['imports'];
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<TxboundModuleOptions>['useFactory'];
}

const asyncSchema = z.strictObject({
  name: check.label.default(DEFAULT_NAME),
  imports: z.array(z.any()).default([]),
  inject: z.array(z.any()).default([]),
  useFactory: check.callback<TxboundModuleAsyncOptions['useFactory']>(),
});
// The other keys are for `createDatabase` to check.
const schema = z.looseObject({ name: check.label.optional(), graceMs: check.duration(0).optional() });

/** Keeps a database open until the server has answered its last request, which the earlier hooks do not wait for. */
class OpenDatabase implements OnApplicationShutdown {
  readonly database: Database;
  readonly #graceMs: number | undefined;

  constructor(name: string, given: TxboundModuleOptions) {
    const { graceMs, ...options } = check.options(schema, given, 'TxboundModule');
    if ((options.name ?? name) !== name) {
      throw check.invalid(
        'TxboundModule',
        `the factory of database ${text.quoted(name)} returned another name. Put "name" beside useFactory`,
      );
    }
    this.database = createDatabase({ ...options, name });
    this.#graceMs = graceMs;
  }

  onApplicationShutdown(): Promise<void> {
    return this.database.close({ graceMs: this.#graceMs });
  }
}

/** Provides one database to the whole application. Import it once for each database. */
@Module({ imports: [SharedModule] })
export class TxboundModule {
  /** Nest 11 gives global modules the greatest distance, and shuts them down last. Nest 10 ends with the least. */
  constructor(@Inject(ModulesContainer) modules: ModulesContainer) {
    for (const module of modules.values()) {
      if (module.metatype === TxboundModule && module.distance < Number.MAX_VALUE) module.distance = -1;
    }
  }

  static forRoot(options: TxboundModuleOptions): DynamicModule {
    return TxboundModule.forRootAsync({ name: options?.name, useFactory: () => options });
  }

  static forRootAsync(options: TxboundModuleAsyncOptions): DynamicModule {
    const { name, imports, inject, useFactory } = check.options(asyncSchema, options, 'TxboundModule');
    const token = getDatabaseToken(name);
    const open = async (names: DatabaseNames, ...dependencies: unknown[]): Promise<OpenDatabase> => {
      names.claim(name);
      return new OpenDatabase(name, await useFactory(...dependencies));
    };
    return {
      module: TxboundModule,
      // Global modules also shut down last, so other modules' hooks can still use the database.
      global: true,
      imports,
      providers: [
        // Nest 10 merges modules whose definitions read the same, whatever their factories would return.
        { provide: 'txbound.registration', useValue: randomUUID() },
        { provide: OpenDatabase, inject: [DatabaseNames, ...inject], useFactory: open },
        { provide: token, inject: [OpenDatabase], useFactory: ({ database }: OpenDatabase) => database },
      ],
      exports: [token],
    };
  }
}
