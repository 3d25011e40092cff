import { withTransaction } from 'txbound';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { having } from './libraries/index.js';

const mysql = useDatabase();
const moment = new Date('2024-03-31T01:30:45.678Z');

/** Column type, and a value to write. */
const COLUMNS = {
  big: ['BIGINT', '9007199254740993'],
  small_big: ['BIGINT', 42],
  unsigned_big: ['BIGINT UNSIGNED', 18446744073709551615n],
  money: ['DECIMAL(30, 10)', '12345678901234567890.0123456789'],
  ratio: ['DOUBLE', 0.1],
  day: ['DATE', moment],
  clock: ['TIME(3)', '-12:34:56.789'],
  local: ['DATETIME(3)', moment],
  stamp: ['TIMESTAMP(3) NULL', moment],
  year: ['YEAR', 2024],
  document: ['JSON', '{"a": [1, null, "é"], "b": 1.5}'],
  flag: ['BIT(1)', true],
  bits: ['BIT(12)', 0xabc],
  truth: ['BOOLEAN', false],
  bytes: ['VARBINARY(8)', Buffer.from([0, 255, 39, 92, 63])],
  words: ['TEXT', "O'Brien \\ 张三 🙂 ?"],
  nothing: ['INT', null],
};

const OPTIONS = {
  defaults: {},
  'a time zone, and big numbers as numbers where they fit': {
    timezone: '+05:30',
    supportBigNumbers: true,
    bigNumberStrings: false,
  },
  'strings for dates and JSON, numbers for decimals': { dateStrings: true, jsonStrings: true, decimalNumbers: true },
  'a typeCast function': {
    dateStrings: ['DATE'],
    timezone: '-08:00',
    typeCast: (field, next) => (field.type === 'BIT' ? [...field.buffer()] : next()),
  },
};

/** Where a library has options of its own, the database's must not show through. */
const CONTRARY = { timezone: '-03:00', dateStrings: true, decimalNumbers: true, rowsAsArray: true, typeCast: () => 0 };

const names = Object.keys(COLUMNS);
const INSERT = `INSERT INTO kinds (id, ${names}) VALUES (?, ${names.map(() => '?')})`;
const VALUES = names.map((name) => COLUMNS[name][1]);
const read = async (q, id) => (await q.raw(`SELECT ${names} FROM kinds WHERE id = ?`, [id]))[0];

beforeAll(() =>
  mysql.rows(`CREATE TABLE kinds (id INT PRIMARY KEY, ${names.map((name) => `${name} ${COLUMNS[name][0]}`)})`),
);
beforeEach(() => mysql.rows('DELETE FROM kinds'));

describe.each(having('value options'))('$label', ({ label, lacks, bind, native }) => {
  // That version cannot write a bigint on its own pool either.
  const values = VALUES.map((value) =>
    label === 'Sequelize 6.3' && typeof value === 'bigint' ? String(value) : value,
  );
  const write = (q, id) => q.raw(INSERT, [id, ...values]);

  test.each(Object.entries(OPTIONS))('reads and writes each value as on its own pool, with %s', async (_, options) => {
    const own = await native(mysql.schema.url, options);
    const bound = await bind(
      mysql.open({ connection: lacks.includes('own value options') ? options : CONTRARY }),
      options,
    );
    await write(own, 0);
    const expected = await read(own, 0);
    expect(Object.keys(expected)).toEqual(names);

    const places = [(use) => use(bound), (use) => bound.transaction(use), (use) => withTransaction(() => use(bound))];
    for (const [index, inPlace] of places.entries()) {
      expect(await inPlace((q) => read(q, 0))).toStrictEqual(expected);
      await inPlace((q) => write(q, index + 1));
      expect(await read(own, index + 1)).toStrictEqual(expected);
    }
  });
});
