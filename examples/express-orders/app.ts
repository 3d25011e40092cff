import { pipeline } from 'node:stream/promises';
import express, { type Express } from 'express';
import type { ResultSetHeader, RowDataPacket } from 'mysql2';
import { afterCommit, slowDependency, type Database } from 'txbound';
import { errorHandler, requestContext, transactional } from 'txbound/express';
import { z } from 'zod';

const newOrder = z.object({ sku: z.string().max(32), quantity: z.int32().positive() });

/** Stands for a mail provider's client. Called inside a transaction, it throws. */
const mailer = slowDependency('mailer', {
  async confirm(orderId: number): Promise<void> {
    console.log(`Confirmed order ${orderId}.`);
  },
});

export function createApp(db: Database): Express {
  const orders = express.Router();

  orders.post(
    '/',
    transactional(async function placeOrder(req, res) {
      const { data: order, error } = newOrder.safeParse(req.body);
      if (!order) return res.status(400).json({ message: z.prettifyError(error) });

      const [{ insertId: id }] = await db.query<ResultSetHeader>('INSERT INTO orders SET ?', [order]);
      const [{ affectedRows }] = await db.query<ResultSetHeader>(
        'UPDATE products SET stock = stock - ? WHERE sku = ? AND stock >= ?',
        [order.quantity, order.sku, order.quantity],
      );
      // An error status rolls the order back.
      if (affectedRows === 0) return res.status(409).json({ message: 'Out of stock.' });

      afterCommit(() => mailer.confirm(id));
      res.status(201).json({ id, ...order });
    }),
  );

  // One statement needs no transaction.
  orders.get('/:id', async (req, res) => {
    const [[order]] = await db.query<RowDataPacket[]>('SELECT * FROM orders WHERE id = ?', [req.params.id]);
    if (order) res.json(order);
    else res.status(404).json({ message: 'No such order.' });
  });

  // The count and the rows come from one snapshot.
  orders.get(
    '/',
    transactional(
      async function exportOrders(_req, res) {
        const [[orders]] = await db.query<RowDataPacket[]>('SELECT COUNT(*) AS count FROM orders');
        res.type('application/x-ndjson').set('X-Total-Count', String(orders?.count));
        const lines = db.stream('SELECT * FROM orders ORDER BY id').map((order) => `${JSON.stringify(order)}\n`);
        await pipeline(lines, res);
      },
      { readOnly: true },
    ),
  );

  return express().use(requestContext(), express.json()).use('/orders', orders).use(errorHandler());
}
