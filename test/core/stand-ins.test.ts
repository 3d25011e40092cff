import { EventEmitter } from 'node:events';
import { promisify } from 'node:util';
import axios from 'axios';
import { slowDependency, withTransaction } from 'txbound';
import { expect, test } from 'vitest';

const refused = (call) => expect(withTransaction(call)).rejects.toMatchObject({ code: 'SLOW_DEPENDENCY' });

class Client extends EventEmitter {
  #pages = [1, 2];
  send() {}
  toString() {
    return `client of ${this.#pages.length}`;
  }
  async *[Symbol.asyncIterator]() {
    yield* this.#pages;
  }
  async [Symbol.asyncDispose]() {
    this.#pages = [];
  }
}

test('a chained call returns the stand-in', async () => {
  const client = slowDependency('c', new Client()).on('error', () => {});
  await refused(() => client.send());
});

test('symbol methods and toString keep private fields', async () => {
  const client = slowDependency('c', new Client());
  expect.soft(() => String(client)).not.toThrow();
  await expect.soft(client[Symbol.asyncIterator]().next()).resolves.toMatchObject({ value: 1 });
  await expect.soft(client[Symbol.asyncDispose]()).resolves.toBeUndefined();
});

test('a static field that is set on the stand-in reaches its static methods', () => {
  const Mailer = slowDependency(
    'm',
    class {
      static key = 'unset';
      static read() {
        return this.key;
      }
    },
  );
  Mailer.key = 'live';
  expect(Mailer.read()).toBe('live');
});

test('a static getter keeps its private field', () => {
  const Mailer = slowDependency(
    'm',
    class {
      static #n = 1;
      static get n() {
        return this.#n;
      }
    },
  );
  expect(Mailer.n).toBe(1);
});

test('an instance from a static factory is guarded', async () => {
  const Mailer = slowDependency(
    'm',
    class {
      static create() {
        return new this();
      }
      send() {}
    },
  );
  const mailer = Mailer.create();
  await refused(() => mailer.send());
});

test('axios.create() on the stand-in is guarded', async () => {
  const api = slowDependency('api', axios).create({ adapter: async (config) => ({ status: 200, config }) });
  await refused(() => api.get('/x'));
});

test('a client class in a guarded module is guarded', async () => {
  const sdk = slowDependency('sdk', { Client });
  const client = new sdk.Client();
  await refused(() => client.send());
});

test('an instance from an async static factory is guarded, and error classes are left alone', async () => {
  const Mailer = slowDependency(
    'm',
    class {
      static async connect() {
        return new this();
      }
      send() {}
    },
  );
  const mailer = await Mailer.connect();
  await refused(() => mailer.send());
  expect(slowDependency('api', axios).AxiosError).toBe(axios.AxiosError);
});

test('a function with its own promisified form is guarded in that form too', async () => {
  const pause = promisify(slowDependency('timer', setTimeout));
  await refused(() => pause(1));
  expect(await pause(1, 'done')).toBe('done');
});
