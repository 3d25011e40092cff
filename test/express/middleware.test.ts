import { randomBytes } from 'node:crypto';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import compression from 'compression';
import session from 'express-session';
import multer from 'multer';
import { afterCommit } from 'txbound';
import { transactional } from 'txbound/express';
import { describe, expect, test } from 'vitest';
import { useDatabase } from '../support/database.js';
import { insert, serve, VERSIONS } from './support.js';

const t = useDatabase();
const TEXT = randomBytes(200_000).toString('hex');
const chunksOf = (size) => TEXT.match(new RegExp(`.{1,${size}}`, 'g'));

/** A database whose first COMMIT is refused. */
async function failingOnce() {
  const proxy = await t.proxy();
  proxy.inject(/^COMMIT/, { errno: 3100 });
  return t.open({ url: proxy.url });
}

describe.each(VERSIONS)('%s', (_, express) => {
  test.each([
    ['send', (res) => res.send(TEXT)],
    ['a pipe of small chunks', (res) => Readable.from(chunksOf(100)).pipe(res)],
    ['a pipe of large chunks', (res) => Readable.from(chunksOf(100_000)).pipe(res)],
    ['a pipeline from an iterable', (res) => pipeline(chunksOf(1000), res)],
  ])('compression works with %s', async (_, answer) => {
    const db = await failingOnce();
    const server = await serve(express, (app) => {
      app.use(compression());
      app.get(
        '/',
        transactional((_req, res) => insert(db, 1).then(() => answer(res.type('text')))),
      );
    });
    expect(await (await server.fetch()).json()).toMatchObject({ statusCode: 500 });
    const response = await server.fetch();
    expect(response.headers.get('content-encoding')).toBe('gzip');
    expect(await response.text()).toBe(TEXT);
    expect(await t.ids()).toEqual([1]);
  });

  test('express-session saves through the same pool, and what afterCommit sets only after a commit', async () => {
    const db = await failingOnce();
    const store = new session.MemoryStore();
    const { set } = store;
    store.set = (id, value, done) => insert(db, 2).then(() => set.call(store, id, value, done), done);
    const server = await serve(express, (app) => {
      app.use(compression(), session({ store, secret: 'test', resave: false, saveUninitialized: false }));
      const signUp = async (req, res) => {
        await insert(db, 1);
        afterCommit(() => (req.session.user = 1));
        res.json('welcome');
      };
      app.post('/', transactional(signUp));
      app.get('/', (req, res) => res.json(req.session.user));
    });
    const failed = await server.fetch('/', { method: 'POST' });
    expect([failed.status, failed.headers.getSetCookie()]).toEqual([500, []]);

    const response = await server.fetch('/', { method: 'POST' });
    expect(await response.json()).toBe('welcome');
    const [cookie] = response.headers.getSetCookie()[0].split(';');
    expect(await (await server.fetch('/', { headers: { cookie } })).json()).toBe(1);
    expect(await t.ids()).toEqual([1, 2]);
  });

  test('after multer the handler has its file, its transaction and its names', async () => {
    const db = await failingOnce();
    const server = await serve(express, (app) => {
      const upload = async (req, res) => {
        await insert(db, req.file.size);
        res.json(db.snapshot().holders[0]);
      };
      app.post('/files/:name', multer().single('file'), transactional(upload));
    });
    const body = new FormData();
    body.set('file', new Blob([TEXT]));
    const post = () => server.fetch('/files/a', { method: 'POST', body, headers: { 'x-request-id': 'r-1' } });
    expect((await post()).status).toBe(500);
    expect(await t.ids()).toEqual([]);
    expect(await (await post()).json()).toMatchObject({ name: 'upload', route: 'POST /files/:name', requestId: 'r-1' });
    expect(await t.ids()).toEqual([TEXT.length]);
  });
});
