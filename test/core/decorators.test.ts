import * as txbound from 'txbound';
import ts from 'typescript';
import { describe, expect, test } from 'vitest';
import { failure, useDatabase } from '../support/database.js';

const t = useDatabase();

describe.each([
  ['standard decorators', false],
  ['experimentalDecorators', true],
])('under %s', (_, experimentalDecorators) => {
  /** Compiles `source` as a user's build would, and returns what it returns. */
  function compile(source, db) {
    const compilerOptions = { target: ts.ScriptTarget.ES2022, experimentalDecorators };
    const { outputText } = ts.transpileModule(source, { compilerOptions });
    return new Function('db', ...Object.keys(txbound), outputText)(db, ...Object.values(txbound));
  }

  test('@Transactional names the transaction, keeps this, joins, and rolls back', async () => {
    const orders = compile(
      `class Orders {
        #first = 1;
        @Transactional() async place(fails) {
          await this.line(this.#first++);
          if (fails) throw new Error('no');
          return currentTransaction().name;
        }
        @Transactional() async line(id) { await db.query('INSERT INTO items (id) VALUES (?)', [id]); }
      }
      return new Orders();`,
      t.open(),
    );
    expect((await failure(orders.place(true))).message).toBe('no');
    expect(await orders.place(false)).toBe('Orders.place');
    expect(await t.ids()).toEqual([2]);
    expect([orders.place.name, orders.place.length]).toEqual(['place', 1]);
  });

  test('a decorated service runs in a unit test with no database', async () => {
    const source = `class Orders {
        @Transactional() async place(notify) { afterCommit(notify); return 'placed'; }
      }
      return new Orders();`;
    const notified = [];
    expect(await compile(source).place(() => notified.push(true))).toBe('placed');
    expect(notified).toEqual([true]);
  });

  test('@SlowDependency guards a class and a method', async () => {
    const [payments, mail] = compile(
      `@SlowDependency('payments') class Payments { #fee = 1; async charge() { return this.#fee; } }
      class Mail { @SlowDependency('mail') async send() { return 2; } format() { return 3; } }
      return [new Payments(), new Mail()];`,
    );
    expect([await payments.charge(), await mail.send()]).toEqual([1, 2]);
    expect((await failure(txbound.withTransaction(() => payments.charge()))).code).toBe('SLOW_DEPENDENCY');
    expect((await failure(txbound.withTransaction(() => mail.send()))).code).toBe('SLOW_DEPENDENCY');
    expect(await txbound.withTransaction(() => mail.format())).toBe(3);
  });

  test.each([
    ['class A { @Transactional() field = async () => {}; }', 'methods only'],
    ['class A { @Transactional() async *rows() {} }', 'generator'],
    ['class A { @Transactional({ retry: 1 }) async run() {} }', '"retry"'],
    ['class A { @Transactional async run() {} }', '@Transactional()'],
  ])('%s is refused when the class is defined', (source, cause) => {
    expect(() => compile(source)).toThrow(cause);
  });
});
