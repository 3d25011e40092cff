import { hasCode, TxboundError } from '../errors.js';
import { Status, type Query } from './command.js';
import { Effect } from './effects.js';
import type { Session } from './session.js';

/**
 * The error, if any, for a statement outside transactions that was answered with `error`. A write succeeds only if its
 * reply shows that it committed, except on a `reserved` session, where the user may run transactions by hand.
 */
export function judgePlain(
  session: Session,
  query: Query,
  error: Error | undefined,
  reserved: boolean,
): Error | undefined {
  const { statement, state, status = 0 } = query;
  const mayCommit = statement.has(Effect.Writes) || (statement.endsTransaction && statement.operation !== 'ROLLBACK');
  if (!mayCommit) return error;
  const committed = (status & (Status.Autocommit | Status.InTransaction)) === Status.Autocommit;
  if (state !== 'cut' && (error || reserved || committed)) return error;
  if (!error) session.condemn();
  const why = error ? 'its reply never came' : 'it left a transaction open, which is rolled back';
  const limit = hasCode(error, 'TX_TIMEOUT') ? ` ${error.message}` : '';
  const message = `This ${statement.operation} may or may not have committed: ${why}. Check the data before running it again.${limit}`;
  return new TxboundError('COMMIT_UNKNOWN', message, { cause: error });
}
