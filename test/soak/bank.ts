import { withRequest, withTransaction } from 'txbound';

const ACCOUNTS = 1000;
const BUSY_ACCOUNTS = 3;
const OPENING_BALANCE = 1000;

export const TOTAL = ACCOUNTS * OPENING_BALANCE;

export async function openBank(connection) {
  await connection.query('CREATE TABLE accounts (id INT PRIMARY KEY, balance BIGINT NOT NULL)');
  await connection.query(
    'CREATE TABLE transfers (id INT PRIMARY KEY, payer INT, payee INT, amount INT, KEY (payer), KEY (payee))',
  );
  const accounts = Array.from({ length: ACCOUNTS }, (_, id) => [id, OPENING_BALANCE]);
  await connection.query('INSERT INTO accounts VALUES ?', [accounts]);
}

/** Accounts whose balance is not what the recorded transfers make it. */
export const UNBALANCED = `SELECT id FROM accounts WHERE balance <> ${OPENING_BALANCE}
  + (SELECT COALESCE(SUM(amount), 0) FROM transfers WHERE payee = accounts.id)
  - (SELECT COALESCE(SUM(amount), 0) FROM transfers WHERE payer = accounts.id)`;

const below = (limit) => Math.floor(Math.random() * limit);
const inTurn = async (steps) => {
  for (const step of steps) await step();
};
/** A deadlock is swallowed on purpose: the library must still commit nothing. */
const carelessly = (step) => () => step().catch((error) => error.errno === 1213 || Promise.reject(error));

const STYLES = [
  inTurn,
  (steps) => Promise.all(steps.map((step) => step())),
  (steps) => inTurn(steps.map(carelessly)),
  (steps) => inTurn(steps.map((step) => () => withTransaction(step, { propagation: 'nested' }))),
];

/** One transfer, written in one of several styles. The accounts are locked in any order, so some deadlock. */
export function transfer(db, id) {
  const among = below(20) === 0 ? BUSY_ACCOUNTS : ACCOUNTS;
  const [payer, payee, amount] = [below(among), below(among), 1 + below(100)];
  const run = (sql, values) => db[id % 2 ? 'query' : 'execute'](sql, values);
  const style = below(STYLES.length);
  const work = async () => {
    await STYLES[style]([
      () => run('UPDATE accounts SET balance = balance - ? WHERE id = ?', [amount, payer]),
      () => run('INSERT INTO transfers VALUES (?, ?, ?, ?)', [id, payer, payee, amount]),
      () => run('UPDATE accounts SET balance = balance + ? WHERE id = ?', [amount, payee]),
    ]);
    const luck = below(5000);
    if (luck === 0) await new Promise(() => {});
    if (luck === 1) await db.query('DO SLEEP(60)');
    if (luck < 50) throw new Error('declined');
  };
  const signal = below(100) === 0 ? AbortSignal.timeout(below(20)) : undefined;
  return withRequest({ route: `style ${style}`, signal }, () => withTransaction(work, { retries: below(3) }));
}
