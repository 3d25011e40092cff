import { Injectable } from '@nestjs/common';
import type { ResultSetHeader, RowDataPacket } from 'mysql2';
import { afterCommit, type Database } from 'txbound';
import { InjectDatabase, Transactional } from 'txbound/nest';
import { Mailer } from './mailer.js';
import { StockService } from './stock.service.js';

export interface Order {
  id: number;
  sku: string;
  quantity: number;
}

@Injectable()
export class OrdersService {
  constructor(
    @InjectDatabase() private readonly db: Database,
    private readonly stock: StockService,
    private readonly mailer: Mailer,
  ) {}

  @Transactional()
  async place(order: Omit<Order, 'id'>): Promise<Order> {
    const [{ insertId: id }] = await this.db.query<ResultSetHeader>('INSERT INTO orders SET ?', [order]);
    await this.stock.take(order.sku, order.quantity);
    afterCommit(() => this.mailer.confirm(id));
    return { id, ...order };
  }

  async find(id: number): Promise<Order | undefined> {
    const [[order]] = await this.db.query<(Order & RowDataPacket)[]>('SELECT * FROM orders WHERE id = ?', [id]);
    return order;
  }
}
