import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ConnectionOptions } from 'mysql2';
import { serverOptions } from '../collect/connection.js';
import { checkInstruments } from '../collect/instruments.js';
import { errnoOf, Reader } from '../collect/reader.js';
import { readSessions } from '../collect/sessions.js';
import { readTransactions } from '../collect/transactions.js';
import type { Gap, Session } from '../evidence/schema.js';
import { Exit, Failure, reasonOf, type ExitCode } from '../failure.js';
import { describeSession } from '../findings/describe.js';
import { ownerOf } from '../findings/owner.js';
import { protection } from '../findings/protection.js';
import { ageS } from '../findings/scene.js';
import { present } from '../lists.js';
import { complain, print } from '../output.js';
import { gapLines, labelled, ownerLines } from '../render/parts.js';
import { count } from '../words.js';

const NO_SUCH_THREAD = 1094;
const NOT_THE_OWNER = 1095;

export interface KillOptions {
  readonly yes?: boolean;
  readonly force?: boolean;
  /** Seconds, for each look at the server. */
  readonly timeout: number;
}

interface Sighting {
  readonly session: Session;
  readonly incarnation: string;
  readonly gaps: readonly Gap[];
  /** By `performance.now()`. */
  readonly readDuring: readonly [number, number];
}

/** Nothing went wrong, and nothing was killed. */
class Spared extends Error {}

export async function kill(id: number, url: string | undefined, options: KillOptions): Promise<ExitCode> {
  const server = serverOptions(url);
  try {
    const shown = await settledSighting(id, server, options);
    show(shown);
    const reason = protection(shown.session, shown.gaps);
    if (reason && !options.force) throw new Spared(`${reason}. Pass --force to kill it all the same`);
    if (!options.yes && !(await confirmed(`Kill thread ${id}? [y/N] `))) throw new Spared('the answer was not yes');

    // No connection is held while a person thinks. The check and the KILL share this one.
    await using reader = await open(server, options);
    if (!(await isStillAt(shown, reader))) throw new Spared('it has moved on from the work shown above');
    await sendKill(id, reader);
    print([`Killed thread ${id}.${shown.session.transaction ? ` ${await fateOfTransaction(reader)}` : ''}`]);
    return Exit.ok;
  } catch (error) {
    if (!(error instanceof Spared)) throw error;
    complain(`Thread ${id} was not killed: ${error.message}.`);
    return Exit.warning;
  }
}

async function open(server: ConnectionOptions, { timeout }: KillOptions): Promise<Reader> {
  const reader = await Reader.open(server, performance.now() + timeout * 1000);
  if (!reader.connection.proxied) return reader;
  await reader.connection.close();
  throw new Failure('This URL leads to a proxy, where KILL may hit another session. Connect to the server itself.');
}

/** Start times are in whole seconds, so work can be told from its successor only once its first second is over. */
async function settledSighting(id: number, server: ConnectionOptions, options: KillOptions): Promise<Sighting> {
  const look = async (): Promise<Sighting> => {
    await using reader = await open(server, options);
    return await sight(id, reader);
  };
  const first = await look();
  if (ageS(first.session) > 0) return first;
  await sleep(1000);
  const second = await look();
  if (ageS(second.session) > 0) return second;
  throw new Spared('it keeps starting new work, so it is not stuck');
}

function requireSight(id: number, { gaps }: Reader): void {
  const gap = gaps.find(({ source }) => source === 'sessions' || source === 'transactions');
  if (gap) throw new Failure(present([`Cannot tell what thread ${id} would lose.`, gap.detail, gap.fix]).join(' '));
}

async function sight(id: number, reader: Reader): Promise<Sighting> {
  await checkInstruments(reader);
  const { sessions, readDuring } = await readSessions(reader);
  requireSight(id, reader);
  const session = sessions.find((candidate) => candidate.id === id);
  if (!session) throw new Spared('the server has no such thread');
  return { session, incarnation: reader.connection.server.incarnation, gaps: reader.gaps, readDuring };
}

function show({ session, gaps }: Sighting): void {
  const { transaction, tag } = session;
  print([
    ...labelled('Session', describeSession(session)),
    ...ownerLines(ownerOf(session)),
    ...labelled('Rollback', [transaction ? count(transaction.rowsModified, 'changed row') : 'no open transaction']),
    ...gapLines(tag ? [] : gaps.filter(({ source }) => source === 'tags' || source === 'last statements')),
  ]);
}

async function confirmed(question: string): Promise<boolean> {
  process.stderr.write(question);
  for await (const answer of createInterface({ input: process.stdin })) return /^\s*y(?:es)?\s*$/i.test(answer);
  process.stderr.write('\n');
  throw new Spared('nobody answered. In a script, pass --yes');
}

/** The server has no conditional KILL, so as little as possible is read between this check and the KILL. */
async function isStillAt({ session, incarnation, readDuring }: Sighting, reader: Reader): Promise<boolean> {
  const { id, transaction, activity, statement, timeS } = session;
  if (reader.connection.server.incarnation !== incarnation) return false;
  if (transaction) {
    const rows = await readTransactions(reader);
    requireSight(id, reader);
    return rows.some(
      (row) => row.sessionId === id && row.id === transaction.id && row.startedAt === transaction.startedAt,
    );
  }
  const later = await sight(id, reader);
  const now = later.session;
  const leastElapsedS = Math.floor((later.readDuring[0] - readDuring[1]) / 1000);
  return (
    !now.transaction && now.activity === activity && now.statement === statement && now.timeS >= timeS + leastElapsedS
  );
}

/** A prepared XA transaction outlives its session, and the server does not say whose it is. */
async function fateOfTransaction(reader: Reader): Promise<string> {
  const prepared = await reader.read('transactions', 'XA RECOVER');
  return prepared?.length
    ? 'The server rolls its transaction back, unless XA RECOVER lists it: a prepared one keeps its locks.'
    : 'The server rolls its transaction back.';
}

async function sendKill(id: number, { connection, leftMs }: Reader): Promise<void> {
  try {
    await connection.rows(`KILL CONNECTION ${id}`, Math.max(1000, leftMs));
  } catch (error) {
    if (errnoOf(error) === NO_SUCH_THREAD) throw new Spared('it has ended by itself');
    if (errnoOf(error) !== NOT_THE_OWNER) throw new Failure(`KILL was not confirmed: ${reasonOf(error)}.`);
    const privilege = connection.mariadb ? 'CONNECTION ADMIN' : 'CONNECTION_ADMIN';
    throw new Failure(`This account may not kill thread ${id}. GRANT ${privilege} ON *.* TO ${connection.account};`);
  }
}
