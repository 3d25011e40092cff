import { setTimeout as sleep } from 'node:timers/promises';
import { startEnvironment } from '../shared/environment.js';
import { startTracing } from '../shared/tracing.js';
import { contained, explained, outage, prevented, SERVICE } from './acts.js';
import { OnCall } from './on-call.js';

const CLEAN_UP_MS = 3000;

async function main(): Promise<void> {
  const { schema, jaeger, stop } = await startEnvironment();
  // A server named by MYSQL_URL is left as it was found, unless the demo's own locks are in the way.
  process.once('SIGINT', () => void Promise.race([stop(), sleep(CLEAN_UP_MS)]).finally(() => process.exit(130)));
  try {
    const stopTracing = jaeger && startTracing(SERVICE, jaeger.collector);
    const stage = { databaseUrl: schema.url, jaegerUrl: jaeger?.url, onCall: new OnCall(schema.adminUrl) };
    await stage.onCall.query('CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, item VARCHAR(40) NOT NULL)');

    await outage(stage);
    const traceId = await explained(stage);
    await prevented(stage);
    await contained(stage);
    await stopTracing?.();

    if (!jaeger) return;
    console.log(`\nThe trace of one hung checkout: ${jaeger.url}/trace/${traceId}`);
    if (!process.stdout.isTTY) return;
    console.log('Jaeger stays up until Ctrl-C.');
    await new Promise(() => process.stdin.resume());
  } finally {
    await stop();
  }
}

void main();
