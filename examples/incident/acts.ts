import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { createPool } from 'mysql2/promise';
import { createDatabase, slowDependency, type DatabaseOptions, type TxboundEvent } from 'txbound';
import { listen } from './listen.js';
import type { OnCall } from './on-call.js';
import { PaymentsClient, startPaymentApi } from './payment-api.js';
import { plainService } from './plain-service.js';
import { describeTally, sendTraffic } from './traffic.js';
import { HUNG_ROUTES, txboundService } from './txbound-service.js';

export const SERVICE = 'orders';
const POOL_SIZE = 20;
/** The default is 30 s, which is long to watch. */
const MAX_AGE_MS = 8000;

export interface Stage {
  readonly databaseUrl: string;
  readonly jaegerUrl: string | undefined;
  readonly onCall: OnCall;
}

const say = (label: string, value: string): void => console.log(`   ${`${label}:`.padEnd(24)}${value}`);

export async function outage({ databaseUrl, onCall }: Stage): Promise<void> {
  console.log(`\n1. Plain mysql2, pool of ${POOL_SIZE}. Checkout calls a hung payment API inside its transaction.`);
  const api = await startPaymentApi();
  const pool = createPool({ uri: databaseUrl, connectionLimit: POOL_SIZE });
  const service = await listen(createServer(plainService(pool, new PaymentsClient(api.url))));

  await sendTraffic('POST', `${service.url}/checkout`, 1);
  const { checkout, healthy } = await bothRoutes(service.url, '/checkout', 2);
  say('the server sees', await onCall.activity());
  say('POST /checkout', checkout);
  say('GET /orders', healthy);

  service.stop();
  api.stop();
  await pool.end();
}

/** Returns the id of a hung request's trace. */
export async function explained(stage: Stage): Promise<string | undefined> {
  console.log(`\n2. The same mistake on txbound, with an age limit of ${MAX_AGE_MS / 1000} s.`);
  const { onCall, jaegerUrl } = stage;
  await using service = await startService(stage, { poolSize: POOL_SIZE, maxAgeMs: MAX_AGE_MS });

  const { healthy } = await bothRoutes(service.url, '/checkout', 2);
  say('the server sees', await onCall.activity());
  say('GET /orders', healthy);
  const holders = await onCall.whoHoldsIt(SERVICE);
  console.log(`\n   One SELECT (docs/who-holds-it.sql) names all ${holders.length}. The oldest:`);
  console.table(holders.slice(0, 3));
  console.log('   $ txbound doctor');
  const report = await onCall.doctor('--app', `${service.url}/monitor`, ...(jaegerUrl ? ['--jaeger', jaegerUrl] : []));
  console.log(report.replace(/^/gm, '   '));

  while (service.db.snapshot().pool.held > 0) await sleep(200);
  say('the age limit ended', `${service.events.filter(({ type }) => type === 'timeout').length} transactions`);
  say('the server now sees', await onCall.activity());
  return holders[0]?.trace ?? undefined;
}

export async function prevented(stage: Stage): Promise<void> {
  console.log('\n3. With the payment client registered, the mistake is refused at its first call.');
  await using service = await startService(stage, { poolSize: POOL_SIZE }, (client) =>
    slowDependency('payments', client),
  );

  const response = await fetch(`${service.url}/checkout`, { method: 'POST' });
  say('POST /checkout', `${response.status} ${await response.text()}`);

  console.log('\n   Moved to afterCommit, with the payment API still hung:');
  const { checkout, healthy } = await bothRoutes(service.url, '/checkout-mended', 2);
  say('the server sees', await stage.onCall.activity());
  say('POST /checkout-mended', checkout);
  say('GET /orders', healthy);
}

export async function contained(stage: Stage): Promise<void> {
  console.log(
    `\n4. Default settings, nothing registered, and ${HUNG_ROUTES.length} routes that hang one after another.`,
  );
  await using service = await startService(stage, {});
  const { url, db, events } = service;
  await sendTraffic('GET', `${url}/orders`, 0.2);
  const hang = (path: string, index: number): Promise<unknown> =>
    sleep(250 * index).then(() => sendTraffic('POST', url + path, 1));
  const [healthy] = await Promise.all([sendTraffic('GET', `${url}/orders`, 4), ...HUNG_ROUTES.map(hang)]);

  const { pool, heldBack } = db.snapshot();
  say('they hold', `${pool.held} of ${pool.size} connections`);
  say('held back', `${new Set(heldBack.map(({ route }) => route)).size} routes`);
  say('the log says', events.find(({ type }) => type === 'held-back')?.message ?? 'nothing');
  say('GET /orders', describeTally(healthy));
}

async function bothRoutes(url: string, path: string, seconds: number): Promise<{ checkout: string; healthy: string }> {
  const [healthy, checkout] = await Promise.all([
    sendTraffic('GET', `${url}/orders`, seconds),
    sendTraffic('POST', url + path, seconds),
  ]);
  return { checkout: describeTally(checkout), healthy: describeTally(healthy) };
}

async function startService(
  { databaseUrl }: Stage,
  options: DatabaseOptions,
  register = (client: PaymentsClient): PaymentsClient => client,
) {
  const events: TxboundEvent[] = [];
  const api = await startPaymentApi();
  const db = createDatabase({ url: databaseUrl, service: SERVICE, onEvent: (event) => events.push(event), ...options });
  const app = txboundService(db, register(new PaymentsClient(api.url)));
  const { url, stop } = await listen(createServer(app));
  return {
    url,
    db,
    events,
    async [Symbol.asyncDispose](): Promise<void> {
      stop();
      await db.close({ graceMs: 0 });
      api.stop();
    },
  };
}
