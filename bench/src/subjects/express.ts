import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import express, { type Express } from 'express';
import { errorHandler, requestContext, transactional } from 'txbound/express';
import type { Service } from '../subject.js';
import { addEntry } from '../workloads.js';
import * as mysql2 from './mysql2.js';
import * as txbound from './txbound.js';

export function byHand(url: string): Promise<Service> {
  const client = mysql2.open(url, 'query');
  return serve(
    express().post('/entries/:account', async (request, response) => {
      await client.transaction(async (sql) => addEntry(sql, Number(request.params.account)));
      response.json({ ok: true });
    }),
  );
}

export function onTxbound(url: string): Promise<Service> {
  const { plain: sql } = txbound.open(url, 'query');
  const add = transactional(async (request, response) => {
    await addEntry(sql, Number(request.params.account));
    response.json({ ok: true });
  });
  return serve(express().use(requestContext()).post('/entries/:account', add).use(errorHandler()));
}

async function serve(app: Express): Promise<Service> {
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/entries` };
}
