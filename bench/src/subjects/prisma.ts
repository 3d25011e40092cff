import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaClient, type Prisma } from '@prisma/client';
import { createDatabase } from 'txbound';
import { createPrisma } from 'txbound/prisma';
import { POOL_SIZE, type Client, type Source, type Sql } from '../subject.js';

/** The adapter's default is to prepare each statement anew. txbound keeps them, so the peer gets to as well. */
function ownAdapter(url: string): PrismaMariaDb {
  const { hostname: host, port, username: user, password, pathname } = new URL(url);
  const login = {
    host,
    port: Number(port),
    user,
    password,
    database: pathname.slice(1),
    allowPublicKeyRetrieval: true,
  };
  return new PrismaMariaDb({ ...login, connectionLimit: POOL_SIZE, prepareCacheLength: 256 });
}

export function open(url: string, source: Source): Client {
  const prisma =
    source === 'own'
      ? new PrismaClient({ adapter: ownAdapter(url), transactionOptions: { maxWait: 60_000 } })
      : createPrisma(createDatabase({ url }), PrismaClient);
  const on =
    (client: Prisma.TransactionClient): Sql =>
    (text, values) =>
      text.startsWith('SELECT') ? client.$queryRawUnsafe(text, ...values) : client.$executeRawUnsafe(text, ...values);
  return { plain: on(prisma), transaction: (work) => prisma.$transaction((tx) => work(on(tx))) };
}
