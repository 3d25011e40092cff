import { Inject, Module, type NestModule, type OnModuleInit } from '@nestjs/common';
import { ApplicationConfig, DiscoveryModule, DiscoveryService, HttpAdapterHost } from '@nestjs/core';
import { check, text } from 'txbound/adapter';
import { prepareController } from './prepare-controller.js';
import { checkDataSource } from './check-data-source.js';
import { enterRequests } from './enter-requests.js';
import { DatabaseErrorFilter } from './error-filter.js';

/** Nest would let one of two providers with the same token win silently, and writes could reach the wrong server. */
export class DatabaseNames {
  readonly #taken = new Set<string>();

  claim(name: string): void {
    if (this.#taken.has(name)) {
      throw check.invalid(
        'TxboundModule',
        `two databases are named ${text.quoted(name)}. Import it once, or give each a "name"`,
      );
    }
    this.#taken.add(name);
  }
}

/** What an application needs once, however many databases it has. */
@Module({ imports: [DiscoveryModule], providers: [DatabaseNames], exports: [DatabaseNames] })
export class SharedModule implements NestModule, OnModuleInit {
  constructor(
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
  ) {
    // Nest tries the last filter first. As an APP_FILTER this one would come before the application's own.
    config.getGlobalFilters().unshift(new DatabaseErrorFilter(host));
  }

  onModuleInit(): void {
    new Set<unknown>(this.discovery.getProviders().map(({ instance }): unknown => instance)).forEach(checkDataSource);
  }

  /** Called only where there is an HTTP server, and before it has any route. */
  configure(): void {
    for (const { metatype } of this.discovery.getControllers()) if (metatype) prepareController(metatype);
    enterRequests(this.host.httpAdapter);
  }
}
