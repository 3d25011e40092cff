import express, { type Express } from 'express';
import type { ResultSetHeader } from 'mysql2';
import { afterCommit, monitor, withTransaction, type Database } from 'txbound';
import { errorHandler, requestContext } from 'txbound/express';
import type { PaymentsClient } from './payment-api.js';

export const HUNG_ROUTES = 'checkout renew upgrade refund gift donate preorder reorder tip subscribe'
  .split(' ')
  .map((name) => `/${name}`);

/** The same service on txbound. The `HUNG_ROUTES` make the mistake, and `/checkout-mended` does not. */
export function txboundService(db: Database, payments: PaymentsClient): Express {
  async function insertOrder(): Promise<number> {
    const [order] = await db.query<ResultSetHeader>("INSERT INTO orders (item) VALUES ('book')");
    return order.insertId;
  }

  async function placeOrder(): Promise<number> {
    const id = await insertOrder();
    await payments.charge(id);
    return id;
  }

  async function placeOrderMended(): Promise<number> {
    const id = await insertOrder();
    afterCommit(() => payments.charge(id));
    return id;
  }

  const app = express().use(requestContext());
  for (const path of HUNG_ROUTES) {
    app.post(path, async (_request, response) => response.json({ id: await withTransaction(placeOrder) }));
  }
  return app
    .post('/checkout-mended', async (_request, response) =>
      response.json({ id: await withTransaction(placeOrderMended) }),
    )
    .get('/orders', async (_request, response) => {
      const [orders] = await db.query('SELECT * FROM orders ORDER BY id DESC LIMIT 10');
      response.json(orders);
    })
    .get('/monitor', monitor(db))
    .use(errorHandler());
}
