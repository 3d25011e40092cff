import mysql from 'mysql2/promise';
import { withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';
import { beforeAll, describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';

const t = useDatabase();
const VALUE = 'INSERT INTO kept (v) VALUES (?)';
const ROW = 'INSERT INTO kept SET ?';
const NAMED = { sql: 'INSERT INTO kept (v) VALUES (:v)', namedPlaceholders: true };

beforeAll(() => t.rows('CREATE TABLE kept (v TEXT)'));

class Row {
  v = 0;
}

class Secret {
  #v = 0;
  get v() {
    return this.#v;
  }
  set v(v) {
    this.#v = v;
  }
}

class AsSql extends Secret {
  toSqlString() {
    return `${this.v} + 10`;
  }
}

class AsJson extends Secret {
  toJSON() {
    return { amount: this.v };
  }
}

class AsText extends Secret {
  toString() {
    return `it's ${this.v}`;
  }
}

class Unprintable extends Row {
  toString() {
    throw new Error('not loaded');
  }
}

class InTokyo extends Date {
  getHours() {
    return (this.getUTCHours() + 9) % 24;
  }
}

const cyclic = (object) => Object.assign(object, { owner: { members: [object] } });

// Each gives a value, and the way to change it in place.
const field = (object) => [object, (n) => (object.v = n)];
const bytes = (array) => [array, (n) => (array[0] = 48 + n)];
const date = (day = new Date(2020, 0, 1)) => [day, (n) => day.setDate(n)];
const list = (array = []) => [array, (n) => (array[0] = n)];
const map = (entries = new Map()) => [entries, (n) => entries.set('v', n)];
const set = (members = new Set()) => [members, (n) => (members.clear(), members.add(n))];

// Each gives the arguments of a call.
const asValue = (value) => [VALUE, [value]];
const asRow = (row) => [ROW, [row]];
const asColumn = (v) => asRow(Object.assign(new Row(), { v }));
const asNamed = (values) => [{ ...NAMED }, values];
const asTyped = (type) => (value) => asValue(mysql.TypedParameter[type](value));

/** By the methods through which mysql2 takes them. */
const HOLDERS = {
  both: [
    ['an array of values', list, (values) => [VALUE, values]],
    ['the values option', list, (values) => [{ sql: VALUE, values }]],
    ['a Buffer in the values option', () => bytes(Buffer.alloc(1)), (value) => [{ sql: VALUE, values: [value] }]],
    ['a Buffer', () => bytes(Buffer.alloc(1)), asValue],
    ['a Uint8Array', () => bytes(new Uint8Array(1)), asValue],
    ['a view into a larger array', () => bytes(new Uint8Array([65, 66, 67, 68]).subarray(1, 3)), asValue],
    ['a Date', date, asValue],
    ['a Date with a time zone of its own', () => date(new InTokyo(2020, 0, 1)), asValue],
    ['named placeholders', () => field({}), asNamed],
    ['named placeholders in a class instance', () => field(new Row()), asNamed],
    ['named placeholders in a null-prototype object', () => field(Object.create(null)), asNamed],
    ['named placeholders beside a cyclic member', () => field(cyclic(new Row())), asNamed],
    ['a Buffer under a named placeholder', () => bytes(Buffer.alloc(1)), (v) => asNamed({ v })],
  ],
  query: [
    ['a class instance', () => field(new Row()), asRow],
    ['a class instance with no array around it', () => field(new Row()), (row) => [ROW, row]],
    ['a row whose toString throws', () => field(new Unprintable()), asRow],
    ['a null-prototype row', () => field(Object.create(null)), asRow],
    ['a Map', map, asRow],
    ['a Set', set, asValue],
    ['a Date in a class instance', date, asColumn],
    ['a Buffer in a Map', () => bytes(Buffer.alloc(1)), (v) => asRow(new Map([['v', v]]))],
    ['a Buffer in a batch', () => bytes(Buffer.alloc(1)), (v) => ['INSERT INTO kept (v) VALUES ?', [[[v]]]]],
    ['a Date in expand()', date, (v) => asRow(mysql.expand({ v, other: 1 }, ['v']))],
    ['toSqlString over a private field', () => field(new AsSql()), asValue],
    ['toSqlString in a column', () => field(new AsSql()), asColumn],
    ['toSqlString over a closure', list, (array) => asValue({ toSqlString: () => String(array[0]) })],
    ['toString over a private field', () => field(new AsText()), asValue],
    ['toString in a column', () => field(new AsText()), asColumn],
    ['toString beside a cyclic member', () => field(cyclic(new AsText())), asColumn],
    ['toSqlString beside a cyclic member', () => field(cyclic(new AsSql())), asValue],
  ],
  execute: [
    ['a null-prototype object', () => field(Object.create(null)), asValue],
    ['a class instance inside JSON', () => field(new Row()), (row) => asValue({ rows: [row] })],
    ['toJSON over a private field', () => field(new AsJson()), asValue],
    ['toJSON inside JSON', () => field(new AsJson()), (price) => asValue({ price })],
    ['toJSON beside a cyclic member', () => field(cyclic(new AsJson())), asValue],
    ['an ArrayBuffer', () => bytes(new Uint8Array(1)), (array) => asValue(array.buffer)],
    ['a DataView', () => bytes(new Uint8Array(1)), (array) => asValue(new DataView(array.buffer))],
    ['a Buffer in a TypedParameter', () => bytes(Buffer.alloc(1)), asTyped('BLOB')],
    ['a Date in a TypedParameter', date, asTyped('DATETIME')],
    ['an object in a TypedParameter', () => field({}), asTyped('JSON')],
  ],
};

const CALLERS = {
  'plain statements': (db, work) => work(db),
  'a transaction': (db, work) => withTransaction(() => work(db)),
  mysql2Pool: (db, work) => work(mysql2Pool(db).promise()),
};

async function takeRows() {
  const rows = await t.rows('SELECT v FROM kept ORDER BY v');
  await t.rows('DELETE FROM kept');
  return rows.map(({ v }) => v);
}

describe.each(['query', 'execute'])('%s takes its values at the call, and writes what mysql2 writes', (method) => {
  test.each([...HOLDERS.both, ...HOLDERS[method]])('%s', async (_, make, toArguments) => {
    const [value, change] = make();
    const send = (target, n) => {
      change(n);
      return target[method](...toArguments(value));
    };
    await takeRows();
    for (const n of [1, 2, 3]) await send(t.judge, n);
    const expected = await takeRows();
    expect(new Set(expected).size).toBe(3);

    for (const [caller, run] of Object.entries(CALLERS)) {
      // A new database has no connection yet, so nothing is sent before the last change.
      await run(t.open({ poolSize: 1 }), (target) => {
        const sent = [1, 2, 3].map((n) => send(target, n));
        change(9);
        return Promise.all(sent);
      });
      expect(await takeRows(), caller).toEqual(expected);
    }
  });
});
