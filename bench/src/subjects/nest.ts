import { Controller, Param, Post, type DynamicModule } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Transactional, type Database } from 'txbound';
import { InjectDatabase, TxboundModule } from 'txbound/nest';
import type { Service } from '../subject.js';
import { addEntry } from '../workloads.js';
import * as mysql2 from './mysql2.js';

export function byHand(url: string): Promise<Service> {
  const client = mysql2.open(url, 'query');
  @Controller('entries')
  class Entries {
    @Post(':account')
    async add(@Param('account') account: string): Promise<object> {
      await client.transaction(async (sql) => addEntry(sql, Number(account)));
      return { ok: true };
    }
  }
  return serve({ controllers: [Entries] });
}

export function onTxbound(url: string): Promise<Service> {
  @Controller('entries')
  class Entries {
    constructor(@InjectDatabase() private readonly db: Database) {}

    @Post(':account')
    @Transactional()
    async add(@Param('account') account: string): Promise<object> {
      await addEntry((text, values) => this.db.query(text, values as never), Number(account));
      return { ok: true };
    }
  }
  return serve({ imports: [TxboundModule.forRoot({ url })], controllers: [Entries] });
}

async function serve(parts: Omit<DynamicModule, 'module'>): Promise<Service> {
  const app = await NestFactory.create({ module: class AppModule {}, ...parts }, { logger: false });
  await app.listen(0, '127.0.0.1');
  return { url: `${await app.getUrl()}/entries` };
}
