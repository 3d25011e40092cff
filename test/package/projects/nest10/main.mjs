import 'reflect-metadata';
import assert from 'node:assert/strict';
import { NestFactory } from '@nestjs/core';
import { withTransaction } from 'txbound';
import { getDatabaseToken, TxboundModule } from 'txbound/nest';

const app = await NestFactory.create(TxboundModule.forRoot({ url: process.env.DATABASE_URL }), { logger: ['error'] });
await app.init();
const db = app.get(getDatabaseToken());
const insert = (id) => db.query('INSERT INTO items VALUES (?)', [id]);

await withTransaction(() => insert(1));
await assert.rejects(
  withTransaction(() => insert(2).then(() => Promise.reject(new Error('declined')))),
  /declined/,
);
await app.close();
