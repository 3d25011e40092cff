import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createConnection, type RowDataPacket } from 'mysql2/promise';

const ROOT = dirname(require.resolve('txbound/package.json'));

/** What the person on call can see, from the server's side. */
export class OnCall {
  constructor(private readonly adminUrl: string) {}

  async query(sql: string): Promise<RowDataPacket[]> {
    await using connection = await createConnection(this.adminUrl);
    return (await connection.query<RowDataPacket[]>(sql))[0];
  }

  /** Of the sessions that use the demo's schema. */
  async activity(): Promise<string> {
    const [row] = await this.query(
      `SELECT COUNT(IF(COMMAND = 'Sleep', trx_id, NULL)) AS sleeping, COUNT(INFO) AS running
       FROM information_schema.PROCESSLIST LEFT JOIN information_schema.innodb_trx ON trx_mysql_thread_id = ID
       WHERE DB = DATABASE() AND ID <> CONNECTION_ID()`,
    );
    return `${row?.sleeping} sleeping transactions, ${row?.running} running statements`;
  }

  async whoHoldsIt(service: string): Promise<RowDataPacket[]> {
    const rows = await this.query(readFileSync(join(ROOT, 'docs/who-holds-it.sql'), 'utf8'));
    return rows.filter((row) => row.service === service);
  }

  /** The output of `txbound doctor`, whose exit code says that it found something. */
  doctor(...args: string[]): Promise<string> {
    const command = [join(ROOT, 'packages/cli/dist/main.js'), 'doctor', ...args];
    const env = { ...process.env, DATABASE_URL: this.adminUrl };
    return new Promise((resolve) => execFile(process.execPath, command, { env }, (_, out, err) => resolve(out + err)));
  }
}
