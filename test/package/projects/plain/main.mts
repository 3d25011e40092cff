import assert from 'node:assert/strict';
import type { RowDataPacket } from 'mysql2';
import { createDatabase, withTransaction } from 'txbound';
import { currentContext } from 'txbound/adapter';
import { mysql2Pool } from 'txbound/orm';

const db = createDatabase({ url: process.env.DATABASE_URL });

async function main(): Promise<void> {
  await withTransaction(async (tx) => {
    await db.query('INSERT INTO items VALUES (1)');
    const [rows] = await mysql2Pool(db).promise().query<RowDataPacket[]>('SELECT CONNECTION_ID() AS id');
    assert.equal(rows[0]?.id, tx.threadId);
    assert.equal(currentContext().scope?.transaction.info, tx);
    // @ts-expect-error: the types are real, and not any.
    assert.equal(tx.commit, undefined);
  });
  const failing = withTransaction(async () => {
    await db.query('INSERT INTO items VALUES (2)');
    throw new Error('declined');
  });
  await assert.rejects(failing, /declined/);
}
void main();
