import { once } from 'node:events';
import { createDatabase } from 'txbound';
import { runOrdersExample } from '../shared/orders-example.js';
import { createApp } from './app.js';

void runOrdersExample('express-orders', async (url, port) => {
  const db = createDatabase({ url, service: 'express-orders' });
  const server = createApp(db).listen(port, '127.0.0.1');
  await once(server, 'listening');
  return {
    server,
    async stop() {
      // The server first, so that its last requests still have the database.
      await once(server.close(), 'close');
      await db.close();
    },
  };
});
