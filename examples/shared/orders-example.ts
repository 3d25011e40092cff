import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { createDatabase } from 'txbound';
import { startEnvironment } from './environment.js';
import { startTracing } from './tracing.js';

export interface OrdersService {
  /** Already listening. */
  readonly server: Server;
  stop(): Promise<void>;
}

const SET_UP = [
  'CREATE TABLE products (sku VARCHAR(32) PRIMARY KEY, stock INT NOT NULL)',
  'CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, sku VARCHAR(32) NOT NULL, quantity INT NOT NULL)',
  "INSERT INTO products VALUES ('kettle', 10), ('teapot', 3)",
];

/** Runs an orders service on a fresh schema, with its traces in Jaeger, until the process is told to stop. */
export async function runOrdersExample(
  name: string,
  start: (databaseUrl: string, port: number) => Promise<OrdersService>,
): Promise<void> {
  const { schema, jaeger, stop } = await startEnvironment();
  const stopTracing = jaeger && startTracing(name, jaeger.collector);
  try {
    const db = createDatabase({ url: schema.url });
    for (const statement of SET_UP) await db.query(statement);
    await db.close();

    const service = await start(schema.url, Number(process.env.PORT ?? 0));
    // Not `once`: under npm, Ctrl+C arrives twice.
    const stopped = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve));
    const url = `http://127.0.0.1:${(service.server.address() as AddressInfo).port}`;
    console.log(`Service: ${url}\nSchema:  ${schema.name}\nJaeger:  ${jaeger?.url ?? 'none'}\n`);
    console.log(`  curl ${url}/orders -H 'content-type: application/json' -d '{"sku":"teapot","quantity":2}'`);
    console.log(`  curl ${url}/orders/1\n\nThere are three teapots, so a second order rolls back. Ctrl+C stops.`);
    await stopped;
    await service.stop();
  } finally {
    // Ctrl+C may have ended Jaeger already.
    await stopTracing?.().catch(() => undefined);
    await stop();
  }
}
