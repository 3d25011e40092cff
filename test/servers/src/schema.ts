import { randomBytes } from 'node:crypto';
import { createConnection } from 'mysql2/promise';
import type { MysqlServer } from './mysql.js';

export interface Schema {
  name: string;
  /** For the application. On a disposable server, this account has rights on the schema and nothing more. */
  url: string;
  /** The server's own account, with the schema selected. */
  adminUrl: string;
  drop(): Promise<void>;
}

/** Creates an empty database with a random name. */
export async function createSchema(server: Pick<MysqlServer, 'url' | 'disposable'>): Promise<Schema> {
  const name = `txbound${randomBytes(5).toString('hex')}`;
  const adminUrl = new URL(server.url);
  adminUrl.pathname = name;
  const url = new URL(adminUrl);
  const create = [`CREATE DATABASE ${name}`];
  const drop = [`DROP DATABASE ${name}`];

  if (server.disposable) {
    url.username = name;
    url.password = randomBytes(12).toString('hex');
    // Safe on loopback. Without TLS, mysql2 needs the server's key to send a password.
    url.searchParams.set('allowPublicKeyRetrieval', 'true');
    const account = `'${name}'@'127.0.0.1'`;
    create.push(`CREATE USER ${account} IDENTIFIED BY '${url.password}'`, `GRANT ALL ON ${name}.* TO ${account}`);
    drop.push(`DROP USER ${account}`);
  }

  await runAll(server.url, create);
  return { name, url: url.href, adminUrl: adminUrl.href, drop: () => runAll(server.url, drop) };
}

async function runAll(url: string, statements: string[]): Promise<void> {
  await using connection = await createConnection(url);
  for (const sql of statements) await connection.query(sql);
}
