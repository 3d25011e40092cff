import { Inject } from '@nestjs/common';

export const DEFAULT_NAME = 'default';

/** The injection token of a database, for `inject` lists, `app.get()` and `overrideProvider()`. */
export function getDatabaseToken(name: string = DEFAULT_NAME): string {
  return `TxboundDatabase(${name.trim()})`;
}

/** Injects the database that `TxboundModule` registered under `name`. */
export function InjectDatabase(name?: string): PropertyDecorator & ParameterDecorator {
  return Inject(getDatabaseToken(name));
}
