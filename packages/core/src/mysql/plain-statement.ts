import { TxboundError } from '../errors.js';
import { Effect } from './effects.js';
import type { Job, Session } from './session.js';
import { tagComment, type Tag } from './tag.js';
import { Order, Status } from './wire.js';

/**
 * Runs a statement outside any transaction, on a session that is already set for it. A write succeeds only if its
 * reply shows that it committed, except on a `pinned` session, where the user may run transactions by hand.
 */
export function runPlain(session: Session, job: Job, tag: Tag, pinned: boolean): void {
  const { statement } = job;
  const order = statement.has(Effect.Alone) ? Order.Alone : Order.Pipelined;
  session.run(job, tagComment(tag), order, (command, error, result, fields) => {
    if (!statement.has(Effect.Writes)) return job.reply(error, result, fields);
    if (command.state === 'cut') return job.reply(unknown(job, 'it was interrupted before its reply came', error));

    const flags = session.statusOf(result) & (Status.Autocommit | Status.InTransaction);
    if (error || pinned || flags === Status.Autocommit) return job.reply(error, result, fields);
    session.condition = 'spent';
    job.reply(unknown(job, 'it left a transaction open, which is rolled back', undefined));
  });
}

function unknown({ statement }: Job, why: string, cause: Error | undefined): TxboundError {
  const message = `A plain ${statement.operation} may or may not have committed: ${why}. Check the data before running it again.`;
  return new TxboundError('COMMIT_UNKNOWN', message, { cause });
}
