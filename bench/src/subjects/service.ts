import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Service } from '../subject.js';
import { addEntry } from '../workloads.js';
import * as mysql2 from './mysql2.js';
import * as txbound from './txbound.js';

export const ROUTE = '/entries/:account';

export type Add = (account: unknown) => PromiseLike<unknown>;

/** A route's work, in a hand-written transaction. */
export function addByHand(url: string): Add {
  const client = mysql2.open(url, 'query');
  return (account) => client.transaction(async (sql) => addEntry(sql, Number(account)));
}

/** The same work, for the transaction of an adapter. */
export function addOnTxbound(url: string): Add {
  const { plain: sql } = txbound.open(url, 'query');
  return (account) => addEntry(sql, Number(account));
}

export async function serve(listener: RequestListener): Promise<Service> {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/entries` };
}
