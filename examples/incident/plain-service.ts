import express, { type Express, type NextFunction, type Request, type Response } from 'express';
import type { Pool, ResultSetHeader } from 'mysql2/promise';
import type { PaymentsClient } from './payment-api.js';

/** The orders service on mysql2 alone, with the mistake: it charges inside the transaction. */
export function plainService(pool: Pool, payments: PaymentsClient): Express {
  return express()
    .post('/checkout', async (_request, response) => {
      const connection = await pool.getConnection();
      try {
        await connection.beginTransaction();
        const [order] = await connection.query<ResultSetHeader>("INSERT INTO orders (item) VALUES ('book')");
        await payments.charge(order.insertId);
        await connection.commit();
        response.json({ id: order.insertId });
      } catch (error) {
        await connection.rollback();
        throw error;
      } finally {
        connection.release();
      }
    })
    .get('/orders', async (_request, response) => {
      const [orders] = await pool.query('SELECT * FROM orders ORDER BY id DESC LIMIT 10');
      response.json(orders);
    })
    .use((_error: unknown, _request: Request, response: Response, _next: NextFunction) => response.sendStatus(500));
}
