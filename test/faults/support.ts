import { withTransaction } from 'txbound';
import { expect } from 'vitest';
import { eventually } from '../support/database.js';

export const insert = (db, id) => db.query('INSERT INTO items (id) VALUES (?)', [id]);
export const bump = (db, id) => db.query('UPDATE items SET n = n + 1 WHERE id = ?', [id]);

/** How every fault must end: nothing is held or locked, and the pool serves a new transaction. */
export async function expectRecovered(t, db) {
  await eventually(() => db.snapshot().pool).toMatchObject({ held: 0, waiting: 0 });
  await eventually(t.locked).toBe(false);
  await withTransaction(() => insert(db, 9999), { maxAgeMs: 20_000 });
  expect(await t.ids()).toContain(9999);
  await t.rows('DELETE FROM items WHERE id = 9999');
}

/** Another session that holds the rows `ids`, which it creates, until the test ends. */
export async function lockRows(t, ...ids) {
  await t.rows('INSERT IGNORE INTO items (id) VALUES ?', [ids.map((id) => [id])]);
  const rival = await t.connect();
  await rival.query('BEGIN');
  for (const id of ids) await bump(rival, id);
  return rival;
}

/** Resolves when a statement that matches `pattern` is running on the server. */
export const running = (t, pattern) => eventually(() => isRunning(t, pattern)).toBe(true);
export const isRunning = async (t, pattern) => (await t.sessions()).some((row) => pattern.test(row.INFO ?? ''));

/**
 * Leads the current transaction to the brink of a deadlock: its next write to row 101 fails with 1213. The rival has
 * written more, so the server picks ours as the victim.
 */
export async function approachDeadlock(t, db, rival) {
  await bump(db, 100);
  const waiting = bump(rival, 100).then(() => rival.query('ROLLBACK'));
  waiting.catch(() => {});
  await running(t, /WHERE id = 100/);
}

export async function deadlockRival(t) {
  await t.rows('INSERT INTO items (id) VALUES (100)');
  return lockRows(t, ...Array.from({ length: 20 }, (_, index) => 101 + index));
}

/** The ids that the test wrote, without those of `deadlockRival`. */
export const written = async (t) => (await t.ids()).filter((id) => id < 100);
