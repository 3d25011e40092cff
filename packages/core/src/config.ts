import { readFileSync } from 'node:fs';
import type { ConnectionOptions } from 'mysql2';
import { z } from 'zod';
import { withPoolOptionsOfUrl } from './mysql/url.js';
import { printEvent, type TxboundEvent } from './observe/events.js';
import { callback, count, duration, flag, label, limit, oneOf, parseOptions } from './options.js';

/** A number, or its text as it comes from the environment. */
type Numeric = number | string;
type ConnectionSource = ConnectionOptions | (() => ConnectionOptions | Promise<ConnectionOptions>);
export type SessionVariables = Readonly<Record<string, string | number | boolean>>;

export interface DatabaseOptions {
  /** `mysql://user:password@host:3306/schema`, with mysql2's, Prisma's or MySQL's parameters in the query string. */
  url?: string | undefined;
  /** mysql2's options, which override the URL. A function is called for each new connection. */
  connection?: ConnectionSource | undefined;
  /** Default: `OTEL_SERVICE_NAME`, else the package's name. */
  service?: string | undefined;
  /** Tells pools apart. Default `default`. */
  name?: string | undefined;
  /** Applied after every connect and reset, such as `{ time_zone: '+00:00' }`. */
  sessionVariables?: SessionVariables | undefined;
  /** Default 10. */
  poolSize?: Numeric | undefined;
  /** Idle connections kept ready after first use. Default 0. */
  minIdle?: Numeric | undefined;
  /** The longest wait for a connection. Default 5,000. */
  acquireTimeoutMs?: Numeric | undefined;
  /** Default 10,000. */
  maxWaiting?: Numeric | undefined;
  /** The age limit of transactions and plain statements that set none. Default 30,000. */
  maxAgeMs?: Numeric | undefined;
  /** A transaction reports itself after this long on a connection. Default 1,000. */
  slowMs?: Numeric | undefined;
  /** Default 30 minutes, less up to a tenth of jitter. */
  connectionLifetimeMs?: Numeric | undefined;
  /** Default 10 minutes. */
  idleTimeoutMs?: Numeric | undefined;
  /** Keeps connections free for healthy routes. Default true. */
  fairShare?: boolean | string | undefined;
  /** Default `auto`: pipeline wherever a probe shows a direct connection. */
  mode?: 'auto' | 'direct' | 'proxy' | undefined;
  /** Default: rate-limited warnings on stderr. */
  onEvent?: ((event: TxboundEvent) => unknown) | undefined;
}

export const DEFAULT_MAX_AGE_MS = 30_000;

const schema = z
  .strictObject({
    url: z.string().trim().optional(),
    connection: z
      .custom<ConnectionSource>(
        (value) => typeof value === 'function' || (typeof value === 'object' && value !== null),
        'expected an object or a function',
      )
      .optional(),
    service: label.default(defaultService),
    name: label.default('default'),
    sessionVariables: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).default({}),
    poolSize: count(1).default(10),
    minIdle: count(0).default(0),
    acquireTimeoutMs: duration(1).default(5000),
    maxWaiting: count(0).default(10_000),
    maxAgeMs: limit.default(DEFAULT_MAX_AGE_MS),
    slowMs: limit.default(1000),
    connectionLifetimeMs: limit.default(30 * 60_000),
    idleTimeoutMs: limit.default(10 * 60_000),
    fairShare: flag.default(true),
    mode: oneOf(['auto', 'direct', 'proxy']).default('auto'),
    onEvent: callback<(event: TxboundEvent) => unknown>().default(() => printEvent),
  } satisfies Record<keyof DatabaseOptions, z.ZodType>)
  .refine(({ url, connection }) => url || connection, {
    path: ['url'],
    error: 'missing or empty. Pass url or connection, and check that the environment variable is set',
  })
  .refine(({ minIdle, poolSize }) => minIdle <= poolSize, { path: ['minIdle'], error: 'exceeds poolSize' });

export type Config = Readonly<z.output<typeof schema>>;

export function parseConfig(options: DatabaseOptions): Config {
  return parseOptions(schema, withPoolOptionsOfUrl(options), 'createDatabase');
}

function defaultService(): string {
  return process.env.OTEL_SERVICE_NAME || process.env.npm_package_name || packageName() || 'node';
}

function packageName(): string | undefined {
  try {
    return (JSON.parse(readFileSync('package.json', 'utf8')) as { name?: string }).name;
  } catch {
    return undefined;
  }
}
