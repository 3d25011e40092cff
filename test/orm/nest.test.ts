import 'reflect-metadata';
import { Injectable, Logger } from '@nestjs/common';
import { SequelizeModule } from '@nestjs/sequelize';
import { Test } from '@nestjs/testing';
import { InjectRepository, TypeOrmModule } from '@nestjs/typeorm';
import { afterCommit } from 'txbound';
import { getDatabaseToken, Transactional, TxboundModule } from 'txbound/nest';
import { sequelizeOptions } from 'txbound/sequelize';
import { typeormDriver } from 'txbound/typeorm';
import { Column, Entity, PrimaryColumn, PrimaryGeneratedColumn, type Repository } from 'typeorm';
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { eventually, failure, mode, useDatabase } from '../support/database.js';
import { ownSequelizeOptions } from './libraries/sequelize.js';

const mysql = useDatabase();

@Entity('items')
class Item {
  @PrimaryColumn('int') id: number;
  @Column('int', { default: 0 }) n: number;
}

@Entity('orders')
class Order {
  @PrimaryGeneratedColumn() id: number;
  @Column('varchar') customer: string;
}

@Injectable()
class Stock {
  constructor(@InjectRepository(Item) private readonly items: Repository<Item>) {}

  @Transactional()
  async take(id: number) {
    const item = await this.items.findOneOrFail({
      where: { id },
      lock: { mode: 'pessimistic_write' },
    });
    if (item.n === 0) throw new Error(`Item ${id} is sold out.`);
    await this.items.save({ id, n: item.n - 1 });
  }
}

@Injectable()
class Orders {
  readonly confirmed: string[] = [];

  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly stock: Stock,
  ) {}

  @Transactional()
  async place(customer: string, itemIds: number[]) {
    const order = await this.orders.save({ customer });
    await Promise.all(itemIds.map((id) => this.stock.take(id)));
    afterCommit(() => this.confirmed.push(customer));
    return order;
  }
}

let app, orders;
const stock = async () => (await mysql.rows('SELECT n FROM items ORDER BY id')).map(({ n }) => n);
const customers = async () => (await mysql.rows('SELECT customer FROM orders')).map(({ customer }) => customer);

beforeEach(async () => {
  await mysql.rows('DROP TABLE IF EXISTS orders');
  await mysql.rows('INSERT INTO items VALUES (1, 3), (2, 1), (3, 0)');
  app = await Test.createTestingModule({
    imports: [
      TxboundModule.forRoot({ url: mysql.schema.url, poolSize: 4, mode }),
      TypeOrmModule.forRootAsync({
        inject: [getDatabaseToken()],
        useFactory: (db) => ({ type: 'mysql', driver: typeormDriver(db), autoLoadEntities: true, synchronize: true }),
      }),
      TypeOrmModule.forFeature([Item, Order]),
    ],
    providers: [Orders, Stock],
  }).compile();
  orders = (await app.init()).get(Orders);
});
afterEach(() => app.close());

test('the repositories of two services commit together', async () => {
  expect(await orders.place('Ada', [1, 2])).toMatchObject({ id: 1 });
  expect(await customers()).toEqual(['Ada']);
  expect(await stock()).toEqual([2, 0, 0]);
  await eventually(() => orders.confirmed).toEqual(['Ada']);
});

test('and roll back together', async () => {
  expect((await failure(orders.place('Ada', [1, 3]))).message).toBe('Item 3 is sold out.');
  expect(await customers()).toEqual([]);
  expect(await stock()).toEqual([3, 1, 0]);
  expect(orders.confirmed).toEqual([]);
});

test('a row lock lasts until the method ends, so concurrent calls never oversell', async () => {
  const results = await Promise.allSettled([...'abcdefgh'].map((customer) => orders.place(customer, [1])));
  expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(3);
  expect(await customers()).toHaveLength(3);
  expect(await stock()).toEqual([0, 1, 0]);
});

test.each([
  [
    'TypeORM on a pool of its own',
    TypeOrmModule,
    () => ({ type: 'mysql', url: mysql.schema.url, extra: { allowPublicKeyRetrieval: true } }),
    1,
  ],
  ['TypeORM on txbound', TypeOrmModule, (db) => ({ type: 'mysql', driver: typeormDriver(db) }), 0],
  ['Sequelize on a pool of its own', SequelizeModule, () => ownSequelizeOptions(mysql.schema.url), 1],
  ['Sequelize on txbound', SequelizeModule, (db) => sequelizeOptions(db), 0],
])('%s is warned of accordingly', async (_, Module, useFactory, warnings) => {
  const warn = vi.spyOn(Logger.prototype, 'warn').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const other = await Test.createTestingModule({
    imports: [
      TxboundModule.forRoot({ url: mysql.schema.url }),
      Module.forRootAsync({ inject: [getDatabaseToken()], useFactory }),
    ],
  }).compile();
  await (await other.init()).close();
  expect(warn.mock.calls.filter(([message]) => message.includes('a pool of its own'))).toHaveLength(warnings);
});
