import { ConflictException, Injectable } from '@nestjs/common';
import type { ResultSetHeader } from 'mysql2';
import type { Database } from 'txbound';
import { InjectDatabase, Transactional } from 'txbound/nest';

@Injectable()
export class StockService {
  constructor(@InjectDatabase() private readonly db: Database) {}

  /** Stock is only ever taken for something else, so it insists on its caller's transaction. */
  @Transactional({ propagation: 'mandatory' })
  async take(sku: string, quantity: number): Promise<void> {
    const [{ affectedRows }] = await this.db.query<ResultSetHeader>(
      'UPDATE products SET stock = stock - ? WHERE sku = ? AND stock >= ?',
      [quantity, sku, quantity],
    );
    if (affectedRows === 0) throw new ConflictException('Out of stock.');
  }
}
