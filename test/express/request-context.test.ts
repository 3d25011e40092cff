import { currentTransaction, withTransaction } from 'txbound';
import { transactional } from 'txbound/express';
import { describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { insert, serve, VERSIONS } from './support.js';

const t = useDatabase();

/** Answers with how the pool sees this request. */
const report = (db) => async (_req, res) =>
  res.json(await withTransaction(() => db.query('SELECT 1').then(() => db.snapshot().holders[0])));

/** Routers before 2.3, as in Express 5.0 to 5.2, do not keep the path that they were mounted with. */
function forgetPaths({ stack }) {
  for (const layer of stack ?? []) {
    delete layer.rawPath;
    forgetPaths(layer.handle);
  }
}

describe.each([...VERSIONS, ['Express 5 with an older router', VERSIONS[1][1], forgetPaths]])(
  '%s',
  (_, express, age) => {
    async function namesOf(define, paths) {
      const db = t.open();
      const server = await serve(express, (app) => {
        define(app, report(db));
        age?.(app.router);
      });
      const names = [];
      for (const path of paths) names.push((await (await server.fetch(path)).json()).route);
      return names;
    }

    test('a route under nested routers is named by its whole pattern, whatever the parameters hold', async () => {
      const names = await namesOf(
        (app, handler) => {
          const orders = express.Router().get('/:id', handler).get('/', handler);
          app.use('/api/', express.Router().use(express.Router().use('/:shop/orders', orders)));
        },
        ['/API/orders/orders/1', '/api/a%20b/Orders/2?x=1', '/api/api/orders/api/', '/api/7/orders'],
      );
      const one = 'GET /api/:shop/orders/:id';
      expect(names).toEqual([one, one, one, 'GET /api/:shop/orders']);
    });

    test('a router with two mounts has two names', async () => {
      const names = await namesOf(
        (app, handler) => {
          const router = express.Router().get('/items/:id', handler);
          app.use(router).use('/v1', router).use('/t/:tenant', router);
        },
        ['/items/1', '/v1/items/1', '/t/a/items/1', '/t/b/items/2'],
      );
      expect(names).toEqual(['GET /items/:id', 'GET /v1/items/:id', ...Array(2).fill('GET /t/:tenant/items/:id')]);
    });

    test('a mounted application adds its own path', async () => {
      const names = await namesOf(
        (app, handler) => app.use('/admin/:org', express().use('/users/:user', express.Router().get('/keys', handler))),
        ['/admin/1/users/2/keys'],
      );
      expect(names).toEqual(['GET /admin/:org/users/:user/keys']);
    });

    test('mounts that are not plain patterns still give one name each', async () => {
      const names = await namesOf(
        (app, handler) => {
          const hidden = express.Router().get('/a', handler);
          app.use('/hidden/:id', (...args) => hidden(...args));
          app.use(/^\/v\d+/, express.Router().get('/b', handler));
          app.use('/range/:from-:to', express.Router().get('/c', handler));
        },
        ['/hidden/1/a', '/hidden/2/a', '/v1/b', '/v2/b', '/range/1-2/c', '/range/3-4/c'],
      );
      expect(names[0]).toBe('GET /*/a');
      expect(new Set(names).size).toBe(3);
      expect(names[4]).not.toMatch(/\d/);
    });

    test('middleware before the route and error middleware after it have names too', async () => {
      const names = await namesOf(
        (app, handler) => {
          app.use('/early/:id', handler);
          app.use(
            '/shops/:shop',
            express.Router().get('/fail', (_req, _res, next) => next(new Error('no'))),
          );
          app.use((_error, req, res, _next) => handler(req, res));
        },
        ['/early/1', '/shops/1/fail'],
      );
      expect(names).toEqual(['GET (middleware)', 'GET /shops/:shop/fail']);
    });
  },
);

describe.each(VERSIONS)('%s', (_, express) => {
  test('requestContext opens no transaction, and an anonymous handler is named after its route', async () => {
    const name = (_req, res) => res.json(currentTransaction()?.name ?? null);
    const server = await serve(express, (app) => {
      app.get('/plain', name);
      app.get(
        '/wrapped/:id',
        transactional((...args) => name(...args)),
      );
    });
    expect(await (await server.fetch('/plain')).json()).toBeNull();
    expect(await (await server.fetch('/wrapped/1')).json()).toBe('GET /wrapped/:id');
  });

  test("the request id is the client's, as text and of bounded length, or else a new one", async () => {
    const db = t.open();
    const server = await serve(express, (app) => {
      app.get('/', (req, res) => db.query('DELETE FROM items WHERE id = ?', [2]).then(() => report(db)(req, res)));
    });
    const idFor = async (id) =>
      (await (await server.fetch('/', { headers: id === undefined ? {} : { 'x-request-id': id } })).json()).requestId;
    await insert(db, 1);

    const odd = `'"*/ DELETE FROM items; -- ? \\ é`;
    expect(await idFor(odd)).toBe(odd);
    expect(await idFor('x'.repeat(8000))).toHaveLength(200);
    const generated = [await idFor(undefined), await idFor(''), await idFor(undefined)];
    expect(new Set(generated).size).toBe(3);
    for (const id of generated) expect(id).toMatch(/^[\da-f-]{36}$/);
    expect(await t.ids()).toEqual([1]);
  });
});
