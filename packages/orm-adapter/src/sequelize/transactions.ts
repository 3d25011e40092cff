import type { Sequelize } from 'sequelize';
import { setMethod } from 'txbound/adapter';
import { announceLater } from '../late-hooks.js';
import type { Connection } from '../mysql2/connection.js';
import type { Sender } from '../mysql2/sender.js';

interface Transaction {
  readonly parent: Transaction | undefined;
  readonly connection: Connection;
  afterCommit(hook: (transaction: Transaction) => unknown): void;
  commit(): Promise<void>;
  rollback(): Promise<void>;
  /** Takes it out of the namespace of `useCLS`. Older versions have no underscore. */
  _clearCls?(): void;
  clearCls?(): void;
}

type Callback = (transaction: Transaction) => unknown;
type Method = (options?: object | Callback, callback?: Callback) => Promise<unknown>;

export function governTransactions(sequelize: Sequelize, sender: Sender): void {
  const own = sequelize.transaction.bind(sequelize) as unknown as Method;
  const transaction: Method = (first, second) => {
    const [options, callback] = typeof first === 'function' ? [undefined, first as Callback] : [first, second];
    if (!callback) return own(options).then((begun) => withHonestHooks(begun as Transaction));
    const call = sender.attachment.around(callback, transaction);
    return call.run(() => own(options, (begun) => callback(withHonestHooks(begun))));
  };
  Object.assign(sequelize, { transaction });
}

/** Sequelize runs `afterCommit` hooks at the end of a savepoint, and after a COMMIT that failed. */
function withHonestHooks(transaction: Transaction): Transaction {
  const { afterCommit, commit, rollback } = transaction;
  const hooks: Callback[] = [];
  const runHooks = async (): Promise<void> => {
    for (const hook of hooks) await hook.call(transaction, transaction);
  };

  setMethod(transaction, 'afterCommit', (hook) =>
    typeof hook === 'function' ? void hooks.push(hook) : afterCommit.call(transaction, hook),
  );
  // Sequelize does this only after txbound's hooks have started, whose queries would name a finished transaction.
  const leaveNamespace = (): void =>
    void (transaction.parent || (transaction._clearCls ?? transaction.clearCls)?.call(transaction));
  setMethod(transaction, 'rollback', () => {
    leaveNamespace();
    return rollback.call(transaction);
  });
  setMethod(transaction, 'commit', async () => {
    leaveNamespace();
    await commit.call(transaction);
    if (hooks.length === 0) return;
    const { joinedIn } = transaction.connection.handle;
    if (transaction.parent) transaction.parent.afterCommit(runHooks);
    else if (joinedIn) announceLater(joinedIn, 'committed', (fate) => fate === 'committed' && runHooks());
    else await runHooks();
  });
  return transaction;
}
