import { helper, type EntityManager } from '@mikro-orm/mysql';
import { detach } from 'txbound';
import { currentContext, type Scope } from 'txbound/adapter';
import { remember } from './remember.js';

/**
 * An entity manager for each scope of `withTransaction`, flushed at its end as that of `em.transactional` is. With one
 * for all, transactions would flush each other's entities, and a later flush would write changes that had been undone.
 */
export class Forks {
  readonly #byScope = new WeakMap<Scope, EntityManager | 'its parent'>();

  /** `outside` gives the entity manager of code that is in no transaction. */
  constructor(private readonly outside: () => EntityManager) {}

  current(): EntityManager | undefined {
    const scope = currentContext().scope?.owner;
    return scope && this.#of(scope);
  }

  /** Call as each scope starts. It can change entities that were loaded before without asking for a manager. */
  enterScope(): void {
    let nearest: EntityManager | 'its parent' | undefined;
    for (let { scope } = currentContext(); scope && typeof nearest !== 'object'; scope = scope.parent?.owner) {
      nearest = this.#byScope.get(scope);
    }
    if (entitiesOf(typeof nearest === 'object' ? nearest : this.outside()).length > 0) this.current();
  }

  /** Call in a scope that stands for a transaction of MikroORM's own, which has seen to its entity manager. */
  shareWithParent(): void {
    const { scope } = currentContext();
    if (scope) this.#byScope.set(scope, 'its parent');
  }

  #of(scope: Scope): EntityManager {
    const known = this.#byScope.get(scope);
    if (typeof known === 'object') return known;
    const parent = scope.parent ? this.#of(scope.parent.owner) : this.outside();
    if (known) return parent;

    const inside = currentContext().in(scope);
    // The global manager's entities would be everyone's. Those of another open transaction must not commit with this one.
    const isShared = parent.global && !parent.config.get('allowGlobalContext');
    const inherits = scope.parent || !(isShared || hasBegun(parent) || inside.enclosing.length > 1);
    const fork = parent.fork({ clear: !inherits, disableContextResolution: true, useContext: false });
    this.#byScope.set(scope, fork);
    if (!scope.transaction.plan.options.readOnly) scope.beforeEnd(() => inside.run(() => fork.flush()));
    if (inherits) shareFate(scope, fork, parent);
    return fork;
  }
}

/** Inside a scope, the request's manager would pass the question on to that scope's fork. */
function hasBegun(em: EntityManager): boolean {
  return detach(() => em.isInTransaction());
}

/** Those that it has loaded, and those that it has yet to insert. */
function entitiesOf(em: EntityManager): object[] {
  const work = em.getUnitOfWork(false);
  return [...work.getIdentityMap().values(), ...work.getPersistStack()];
}

function shareFate(scope: Scope, fork: EntityManager, parent: EntityManager): void {
  const lent = entitiesOf(parent);
  const restorers = lent.map((entity) => remember(entity, parent));
  scope.onEnd((kept) => (kept ? merge(fork, parent, lent) : restorers.forEach((restore) => restore())));
}

/** Hands the fork's entities, and the changes that it has not flushed, to `parent`. `lent` came from there. */
function merge(fork: EntityManager, parent: EntityManager, lent: readonly object[]): void {
  const from = fork.getUnitOfWork(false);
  const to = parent.getUnitOfWork(false);
  const managed = new Set(from.getIdentityMap().values());
  for (const entity of lent) {
    to.getPersistStack().delete(entity);
    if (!managed.has(entity)) to.unsetIdentity(entity);
  }
  for (const entity of managed) {
    if (!to.getIdentityMap().getByEntity(entity)) to.getIdentityMap().store(entity);
    helper(entity).__em = parent;
  }
  for (const entity of from.getPersistStack()) to.persist(entity);
  for (const entity of from.getRemoveStack()) to.remove(entity);
}
