import { currentContext } from 'txbound/adapter';
import { DataSource, EntityManager, SelectQueryBuilder, type QueryRunner, type ReplicationMode } from 'typeorm';
import { Connection } from '../mysql2/connection.js';
import { PlainHandle, type Handle } from '../mysql2/handle.js';
import type { Sender } from '../mysql2/sender.js';
import { SessionHandle } from '../mysql2/session-handle.js';
import { methods, requireParts } from '../private-parts.js';
import { holdBackCommitEvents, type Runner } from './commit-events.js';

type Method = (this: EntityManager, ...args: unknown[]) => Promise<unknown>;

/** The methods that begin a transaction unless their query runner has one. */
const PERSISTING = ['save', 'remove', 'softRemove', 'recover'];
/** What typeorm-transactional sets on each data source that is added to it. */
const TRANSACTIONAL_NAME = '@transactional/data-source';

/** Makes the transactions of `source` txbound's, and its single queries plain statements. Only `source` is changed. */
export function govern(source: DataSource, sender: Sender): void {
  const probe = source.createQueryRunner() as Runner;
  requireParts('txbound/typeorm', 'TypeORM 0.3 or 1', {
    ...methods(source, 'createEntityManager'),
    ...methods(SelectQueryBuilder.prototype, 'executeEntitiesAndRawResults'),
    ...methods(probe.broadcaster, 'broadcast'),
    transactionDepth: probe.transactionDepth === 0,
    databaseConnection: String(probe.connect).includes('this.databaseConnection'),
    mysql: 'mysql' in source.driver,
  });
  refuseTypeormTransactional(source, sender);

  /** A runner that gets no handle takes a session of its own when it needs one. */
  const newRunner = (mode: ReplicationMode | undefined, handle: Handle | undefined): QueryRunner => {
    const runner = DataSource.prototype.createQueryRunner.call(source, mode) as Runner;
    // A subscriber is given the runner, and may count on its session.
    if (source.subscribers.length > 0) holdBackCommitEvents(runner);
    else if (handle && (source.driver as { pool?: object }).pool)
      runner.databaseConnection = new Connection(sender, handle);
    return runner;
  };
  /** TypeORM's own code asks the data source that it was called on for a runner, so a view can tell what that is for. */
  const viewWith = (newHandle: () => Handle): DataSource =>
    Object.assign(Object.create(source) as DataSource, {
      createQueryRunner: (mode?: ReplicationMode) => newRunner(mode, newHandle()),
    });
  const forQuery = viewWith(() => new PlainHandle(sender));
  const forBuilder = viewWith(() => new SessionHandle(sender));
  const Manager = managerClass(sender);

  Object.setPrototypeOf(source.manager, Manager.prototype);
  Object.assign(source, {
    createEntityManager: (runner?: QueryRunner) => new Manager(source, runner),
    createQueryRunner: (mode?: ReplicationMode) =>
      newRunner(mode, sender.attachment.isOpening(currentContext()) ? new SessionHandle(sender) : undefined),
    query: (...args: unknown[]): unknown => Reflect.apply(DataSource.prototype.query, forQuery, args),
    createQueryBuilder(...args: unknown[]): unknown {
      const builder = Reflect.apply(DataSource.prototype.createQueryBuilder, forBuilder, args) as object;
      return Object.setPrototypeOf(builder, LockingBuilder.prototype);
    },
  });
}

function managerClass(sender: Sender): typeof EntityManager {
  class Manager extends EntityManager {}
  const own = EntityManager.prototype as unknown as Record<string, Method>;
  const governed = Manager.prototype as unknown as Record<string, Method>;

  governed.transaction = function transaction(...args) {
    return sender.attachment.around(args.at(-1), transaction).run(() => own.transaction!.apply(this, args));
  };
  for (const name of PERSISTING) {
    governed[name] = function persist(...args) {
      const work = (): Promise<unknown> => own[name]!.apply(this, args);
      const optedOut = (args[2] as { transaction?: boolean } | undefined)?.transaction === false;
      return optedOut || this.queryRunner?.isTransactionActive
        ? work()
        : sender.attachment.around(undefined, persist).run(work);
    };
  }
  return Manager;
}

/** TypeORM allows a pessimistic lock only in a transaction that it knows of. It checks that before its first pause. */
class LockingBuilder extends SelectQueryBuilder<object> {
  protected override executeEntitiesAndRawResults(
    runner: QueryRunner,
  ): Promise<{ entities: object[]; raw: unknown[] }> {
    if (runner.isTransactionActive || !currentContext().scope) return super.executeEntitiesAndRawResults(runner);
    Object.assign(runner, { isTransactionActive: true });
    const results = super.executeEntitiesAndRawResults(runner);
    Object.assign(runner, { isTransactionActive: false });
    return results;
  }
}

/** Its `REQUIRES_NEW` would become a savepoint inside `withTransaction`, and its commit hooks would fire for one. */
function refuseTypeormTransactional(source: DataSource, sender: Sender): void {
  const refuse = (): never => {
    throw sender.invalid(
      'typeorm-transactional cannot share this data source: its REQUIRES_NEW would lose rows, and its hooks would fire ' +
        'for undone work. Remove addTransactionalDataSource(), import Transactional from txbound, and replace ' +
        "Propagation.REQUIRES_NEW with 'requires-new' and runOnTransactionCommit() with afterCommit()",
    );
  };
  if (TRANSACTIONAL_NAME in source) refuse();
  Object.defineProperty(source, TRANSACTIONAL_NAME, { set: refuse });
}
