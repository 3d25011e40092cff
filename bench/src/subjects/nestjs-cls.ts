import { ClsPluginTransactional, TransactionHost } from '@nestjs-cls/transactional';
import { TransactionalAdapterTypeOrm } from '@nestjs-cls/transactional-adapter-typeorm';
import { NestFactory } from '@nestjs/core';
import { ClsModule } from 'nestjs-cls';
import { DataSource } from 'typeorm';
import type { Client, Sql } from '../subject.js';
import { ownDataSource } from './typeorm.js';

export async function open(url: string): Promise<Client> {
  const useValue = await ownDataSource(url).initialize();
  const database = {
    module: class DatabaseModule {},
    providers: [{ provide: DataSource, useValue }],
    exports: [DataSource],
  };
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  const plugins = [new ClsPluginTransactional({ imports: [database], adapter })];
  const root = { module: class AppModule {}, imports: [ClsModule.forRoot({ plugins })] };
  const app = await NestFactory.createApplicationContext(root, { logger: false });
  const host = app.get<TransactionHost<TransactionalAdapterTypeOrm>>(TransactionHost);
  const sql: Sql = (text, values) => host.tx.query(text, values);
  return {
    plain: sql,
    transaction: (work, isolation) =>
      isolation
        ? host.withTransaction({ isolationLevel: 'READ COMMITTED' }, () => work(sql))
        : host.withTransaction(() => work(sql)),
  };
}
