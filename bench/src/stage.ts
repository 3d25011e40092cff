import { createSchema, startOwnMysql, startProxy, type Proxy } from '@txbound/servers';
import { createConnection, type RowDataPacket } from 'mysql2/promise';
import { NOTE } from './workloads.js';

export interface Stage {
  readonly url: string;
  readonly proxy: Proxy;
  readonly version: string;
  /** Throws unless exactly `count` entries were committed since the last call, each with its text intact. */
  checkEntries(count: number): Promise<void>;
  /** Throws unless each of `accounts` has had an entry committed since the last check. Further entries are allowed. */
  checkEntriesOf(accounts: readonly number[]): Promise<void>;
  /** How many connections have been opened since the server started. */
  connections(): Promise<number>;
  stop(): Promise<void>;
}

export async function startStage(): Promise<Stage> {
  const server = await startOwnMysql();
  const { url, adminUrl } = await createSchema(server);
  const proxy = await startProxy(url);
  const judge = await createConnection(adminUrl);
  await judge.query('CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL, note VARCHAR(100))');
  await judge.query(
    'CREATE TABLE entries (id BIGINT AUTO_INCREMENT PRIMARY KEY, account INT, note VARCHAR(100), details JSON)',
  );
  await judge.query('INSERT INTO accounts VALUES ?', [Array.from({ length: 2000 }, (_, id) => [id, 0, NOTE])]);
  const first = async (sql: string, values?: string[]): Promise<RowDataPacket | undefined> =>
    (await judge.query<RowDataPacket[]>(sql, values))[0][0];

  return {
    url,
    proxy,
    version: String((await first('SELECT VERSION() AS version'))?.version),
    async checkEntries(count) {
      const found = await first(
        'SELECT COUNT(*) AS total, COUNT(IF(BINARY note = ?, 1, NULL)) AS intact FROM entries',
        [NOTE],
      );
      if (found?.total !== count || found.intact !== count) {
        throw new Error(`Expected ${count} entries, and found ${JSON.stringify(found)}.`);
      }
      if (count > 0) await judge.query('TRUNCATE entries');
    },
    async checkEntriesOf(accounts) {
      const [rows] = await judge.query<RowDataPacket[]>('SELECT account FROM entries WHERE BINARY note = ?', [NOTE]);
      const found = new Set<unknown>(rows.map((row) => row.account));
      const missing = accounts.filter((account) => !found.has(account));
      if (missing.length > 0) throw new Error(`${missing.length} of ${accounts.length} entries were not committed.`);
      await judge.query('TRUNCATE entries');
    },
    connections: async () => Number((await first("SHOW GLOBAL STATUS LIKE 'Connections'"))?.Value),
    async stop() {
      await judge.end();
      await proxy.stop();
      await server.stop();
    },
  };
}
