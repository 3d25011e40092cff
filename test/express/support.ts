import { once } from 'node:events';
import { request } from 'node:http';
import express5 from 'express';
import express4 from 'express4';
import { errorHandler, requestContext } from 'txbound/express';
import { onTestFinished } from 'vitest';

export const VERSIONS = [
  ['Express 4', express4],
  ['Express 5', express5],
];

export const insert = (db, id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);

/** Serves the routes that `define` adds, between `requestContext` and `errorHandler`, until the test ends. */
export async function serve(express, define) {
  const app = express().set('env', 'test').use(requestContext());
  define(app);
  const errors = [];
  app.use((error, _req, _res, next) => {
    errors.push(error);
    next(error);
  });
  app.use(errorHandler({ onError() {} }));
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  const url = `http://127.0.0.1:${server.address().port}`;
  return { url, errors, fetch: (path = '/', init) => fetch(url + path, { redirect: 'manual', ...init }) };
}

/** Sends a request on a connection of its own, and returns the function that hangs up. */
export function startRequest(url) {
  const client = request(url, { agent: false }).on('error', () => {});
  client.end();
  return () => client.destroy();
}
