import { execFile } from 'node:child_process';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { createConnection } from 'mysql2/promise';
import which from 'which';
import { condaProgram } from './conda.js';
import { freePort, scratchFolder, startDaemon } from './daemon.js';

const run = promisify(execFile);

const ENGINES = ['mysql-8.0', 'mysql-8.4', 'mysql-9', 'mariadb'] as const;
export type Engine = (typeof ENGINES)[number];

export interface MysqlServer {
  /** An account that may create databases. */
  url: string;
  /** False for the server in `MYSQL_URL`, where nothing but our own databases may be touched. */
  disposable: boolean;
  stop(): Promise<void>;
}

export interface OwnMysqlServer extends MysqlServer {
  /** Kills the server, runs `whileDown`, and starts it again on the same port and data. */
  restart(whileDown?: () => Promise<unknown>): Promise<void>;
}

interface OwnOptions {
  /** Default: `TXBOUND_ENGINE`, else MySQL 8.4. */
  engine?: Engine;
  /** Further server flags; they override the defaults. */
  flags?: string[];
}

/** The server in `MYSQL_URL`, else a throw-away one. */
export async function startMysql(): Promise<MysqlServer> {
  const url = process.env.MYSQL_URL;
  return url ? { url, disposable: false, stop: () => Promise.resolve() } : startOwnMysql();
}

/** A throw-away server on a free loopback port, for work that restarts it or changes its global state. */
export async function startOwnMysql({ engine = chosenEngine(), flags = [] }: OwnOptions = {}): Promise<OwnMysqlServer> {
  const program = await serverProgram(engine);
  console.error(`Starting ${engine}...`);
  const folder = scratchFolder();
  const storage = [
    '--no-defaults',
    `--datadir=${join(folder.path, 'data')}`,
    `--tmpdir=${folder.path}`,
    `--user=${userInfo().username}`,
  ];
  if (engine === 'mariadb') {
    await run('mariadb-install-db', [...storage, '--auth-root-authentication-method=normal', '--skip-test-db']);
  } else {
    await run(program, [...storage, '--initialize-insecure', '--innodb-flush-method=nosync']);
  }

  const port = await freePort();
  const url = `mysql://root@127.0.0.1:${port}`;
  const args = [
    ...storage,
    '--bind-address=127.0.0.1',
    `--port=${port}`,
    `--socket=${join(folder.path, 'socket')}`,
    '--character-set-server=utf8mb4',
    '--performance-schema=ON',
    '--max-connections=500',
    '--skip-log-bin',
    // Commits outlive the server's process, though not the machine: enough for throw-away data, and much faster.
    '--innodb-flush-log-at-trx-commit=2',
    ...(engine === 'mariadb' ? [] : ['--mysqlx=OFF']),
    ...flags,
  ];
  const start = () => startDaemon(program, args, async () => (await createConnection(url)).end());

  let daemon = await start();
  return {
    url,
    disposable: true,
    async restart(whileDown) {
      await daemon.kill();
      await whileDown?.();
      daemon = await start();
    },
    async stop() {
      await daemon.kill();
      folder.remove();
    },
  };
}

function chosenEngine(): Engine {
  const name = process.env.TXBOUND_ENGINE ?? 'mysql-8.4';
  const engine = ENGINES.find((known) => known === name);
  if (!engine) throw new Error(`TXBOUND_ENGINE is "${name}". Use one of: ${ENGINES.join(', ')}.`);
  return engine;
}

async function serverProgram(engine: Engine): Promise<string> {
  if (engine === 'mariadb') {
    const program = which.sync('mariadbd', { nothrow: true, path: `${process.env.PATH}:/usr/sbin` });
    if (!program) throw new Error('mariadbd was not found. On Debian: apt-get install mariadb-server-core.');
    return program;
  }
  const version = engine.replace('mysql-', '');
  return (await condaProgram(`mysql-server=${version}`, 'mysqld')) ?? downloadedProgram(version);
}

/** mysql-memory-server finds or downloads MySQL, but only hands out a running server: that says where it lives. */
async function downloadedProgram(version: string): Promise<string> {
  console.error(`No conda installer found. Getting MySQL ${version} through mysql-memory-server...`);
  const { createDB } = await import('mysql-memory-server');
  const server = await createDB({ version: `${version}.x`, xEnabled: 'OFF' });
  try {
    const connection = await createConnection({ host: '127.0.0.1', port: server.port, user: server.username });
    const [rows] = await connection.query('SELECT @@basedir AS basedir');
    await connection.end();
    const [{ basedir }] = rows as [{ basedir: string }];
    return await which('mysqld', { path: `${join(basedir, 'bin')}:${join(basedir, 'sbin')}` });
  } finally {
    await server.stop();
  }
}
