// Knex is installed and unused. A bundle that reached it would fail to resolve its drivers.
import { createDatabase, withTransaction } from 'txbound';
import { mysql2Pool } from 'txbound/orm';

const pool = mysql2Pool(createDatabase({ url: process.env.DATABASE_URL })).promise();
const insert = (id) => pool.query('INSERT INTO items VALUES (?)', [id]);

async function main() {
  await withTransaction(() => insert(1));
  await withTransaction(() => insert(2).then(() => new Promise(() => {})), { maxAgeMs: 500 });
}
main().catch((error) => console.log(error.code, error.message));
