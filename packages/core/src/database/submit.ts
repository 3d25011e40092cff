import { CallSite } from '../call-site.js';
import { currentFrame, type Frame } from '../context.js';
import { TxboundError } from '../errors.js';
import { Effect } from '../mysql/effects.js';
import type { Job } from '../mysql/session.js';
import { quoted } from '../text.js';
import type { Scope } from '../transaction/scope.js';
import type { Transaction } from '../transaction/transaction.js';
import { after } from '../waiting.js';
import { Borrow } from './borrow.js';
import type { Lending } from './lending.js';
import { StatementBorrow } from './statement-borrow.js';
import { TransactionBorrow } from './transaction-borrow.js';

/** A plain statement's text says most of what deeper frames would. */
const STATEMENT_DEPTH = 2;

/**
 * Sends a job on its way: into the caller's transaction, or to a borrow of its own. Throws if it is refused, and
 * otherwise returns whether it joined a transaction. `entry` is the method that the application called.
 */
export function submit(
  lending: Lending,
  job: Job,
  maxAgeMs: number | undefined,
  entry: (...args: never[]) => unknown,
): boolean {
  const frame = currentFrame();
  const scope = acceptingScope(frame, lending);
  if (scope) {
    submitInside(lending, scope, job, maxAgeMs, frame);
    return true;
  }
  const pin = Borrow.pinFor(frame, lending);
  const limitMs = maxAgeMs ?? (pin ? Infinity : lending.config.maxAgeMs);
  if (!pin) refuseIfPointless(job);
  new StatementBorrow(
    lending,
    frame,
    job,
    limitMs,
    pin?.sharedCallSite ?? new CallSite(entry, STATEMENT_DEPTH),
  ).start();
  return false;
}

/** The scope that takes the statement. Fails closed: an ended or doomed transaction never gives way to autocommit. */
export function acceptingScope({ scope, sandbox }: Frame, lending: Lending): Scope | undefined {
  const owner = scope?.owner;
  owner?.transaction.boundAge(lending.config.maxAgeMs);
  const taker = sandbox ? sandbox.unended : owner;
  const refusal = owner?.refusal() ?? (sandbox && taker?.refusal());
  if (refusal) throw refusal;
  return taker;
}

function submitInside(lending: Lending, scope: Scope, job: Job, maxAgeMs: number | undefined, frame: Frame): void {
  const { transaction } = scope;
  if (job.statement.has(Effect.EndsTransaction)) {
    throw new TxboundError(
      'STATEMENT_REFUSED',
      `This ${job.statement.operation} statement would commit or control ${transaction}, so it was not sent. Run DDL ` +
        "outside transactions. Throw to roll back, use propagation 'nested' for a savepoint, and the options isolation " +
        'and readOnly for SET TRANSACTION.',
    );
  }
  const borrow = borrowOf(transaction, lending);
  if (typeof job.via === 'object') (frame.scope?.transaction ?? transaction).lastStream = job.via;
  if (maxAgeMs === undefined) return borrow.run(scope, job);

  // A statement cannot be stopped without ending its transaction.
  const timer = after(maxAgeMs, () => (frame.scope?.transaction ?? transaction).expire(maxAgeMs));
  if (typeof job.via === 'object') job.via.onProgress = () => timer?.refresh();
  const reply: Job['reply'] = (...answer) => {
    clearTimeout(timer);
    job.reply(...answer);
  };
  borrow.run(scope, { ...job, reply });
}

function borrowOf(transaction: Transaction, lending: Lending): TransactionBorrow {
  const borrow = transaction.resource as TransactionBorrow | undefined;
  if (borrow?.lending === lending) return borrow;
  if (borrow) {
    throw new TxboundError(
      'STATEMENT_REFUSED',
      `${transaction} runs on database ${quoted(borrow.lending.config.name)}, and cannot also commit on a second one, ` +
        `${quoted(lending.config.name)}. Reach that one with propagation 'not-supported' or 'requires-new', or from afterCommit().`,
    );
  }
  const first = new TransactionBorrow(lending, transaction);
  transaction.enlist(first);
  return first;
}

function refuseIfPointless({ statement }: Job): void {
  if (!statement.has(Effect.SessionOnly)) return;
  throw new TxboundError(
    'STATEMENT_REFUSED',
    `This ${statement.operation} statement only changes its session, which is reset before its next use, so it was not ` +
      'sent. Use the option sessionVariables for settings, withTransaction() for transactions, and db.withConnection() ' +
      'for named locks and other session state.',
  );
}
