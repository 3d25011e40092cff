import { once } from 'node:events';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';
import { gate } from './database.js';

/** An HTTP server that answers nothing until `recover`, or the end of the test. */
export async function hangingServer() {
  const { opened: recovered, open: recover } = gate();
  const server = createServer((_request, response) => recovered.then(() => response.end())).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    recover();
    server.close();
  });
  const host = `127.0.0.1:${server.address().port}`;
  return { host, url: `http://${host}`, recover, recovered };
}
