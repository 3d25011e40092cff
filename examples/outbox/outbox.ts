import type { RowDataPacket } from 'mysql2';
import { withTransaction, type Database } from 'txbound';

export const OUTBOX_TABLE = `CREATE TABLE outbox (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  payload TEXT NOT NULL,
  due_at DATETIME(3) NOT NULL,
  KEY (due_at)
)`;

/** Messages that are delivered at least once if their transaction commits, and never if it does not. */
export class Outbox<Message> {
  constructor(
    private readonly db: Database,
    /** It may see a message twice, so pass `id` on as an idempotency key. */
    private readonly deliver: (message: Message, id: number) => Promise<unknown>,
    /** How long a delivery gets before the message is due again. */
    private readonly leaseSeconds = 60,
  ) {}

  add(message: Message): Promise<unknown> {
    const insert = 'INSERT INTO outbox (payload, due_at) VALUES (?, UTC_TIMESTAMP(3))';
    return withTransaction(() => this.db.query(insert, [JSON.stringify(message)]), { propagation: 'mandatory' });
  }

  /** Delivers one due message, and says whether there was one. Any number of workers may call it at once. */
  async deliverNext(): Promise<boolean> {
    const row = await withTransaction(() => this.leaseNext(), { name: 'outbox lease', isolation: 'read committed' });
    if (!row) return false;
    // No connection is held during the slow call. If it throws, or the process dies, the lease runs out.
    await this.deliver(JSON.parse(row.payload) as Message, row.id);
    await this.db.query('DELETE FROM outbox WHERE id = ?', [row.id]);
    return true;
  }

  private async leaseNext(): Promise<RowDataPacket | undefined> {
    const [[row]] = await this.db.query<RowDataPacket[]>(
      'SELECT id, payload FROM outbox WHERE due_at <= UTC_TIMESTAMP(3) ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED',
    );
    if (!row) return undefined;
    const lease = 'UPDATE outbox SET due_at = UTC_TIMESTAMP(3) + INTERVAL ? SECOND WHERE id = ?';
    await this.db.query(lease, [this.leaseSeconds, row.id]);
    return row;
  }
}
