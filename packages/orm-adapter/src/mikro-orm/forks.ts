import { helper, Utils, type Collection, type EntityManager } from '@mikro-orm/mysql';
import { currentContext, type Scope } from 'txbound/adapter';

/**
 * An entity manager for each scope of `withTransaction`, flushed at its end as that of `em.transactional` is. With one
 * for all, transactions would flush each other's entities, and a later flush would write changes that had been undone.
 */
export class Forks {
  readonly #byScope = new WeakMap<Scope, EntityManager | 'its parent'>();

  /** `outside` gives the entity manager of code that is in no transaction. */
  constructor(private readonly outside: (name: string) => EntityManager) {}

  current(name: string): EntityManager | undefined {
    const scope = currentContext().scope?.owner;
    return scope && this.#of(scope, name);
  }

  /** Call in a scope that stands for a transaction of MikroORM's own, which has seen to its entity manager. */
  shareWithParent(): void {
    const { scope } = currentContext();
    if (scope) this.#byScope.set(scope, 'its parent');
  }

  #of(scope: Scope, name: string): EntityManager {
    const known = this.#byScope.get(scope);
    if (typeof known === 'object') return known;
    const parent = scope.parent ? this.#of(scope.parent.owner, name) : this.outside(name);
    if (known) return parent;

    // The global entity manager is shared by everyone, so it neither lends entities nor keeps any.
    const inherits = !parent.global || parent.config.get('allowGlobalContext');
    const fork = parent.fork({ clear: !inherits, disableContextResolution: true, useContext: false });
    this.#byScope.set(scope, fork);
    const inside = currentContext().in(scope);
    if (!scope.transaction.plan.options.readOnly) scope.beforeEnd(() => inside.run(() => fork.flush()));
    if (!inherits) return fork;
    const restorers = entitiesOf(fork).map((entity) => [entity, remember(entity, parent)] as const);
    scope.onEnd((kept) => {
      if (kept)
        return merge(
          fork,
          parent,
          restorers.map(([entity]) => entity),
        );
      for (const [, restore] of restorers) restore();
    });
    return fork;
  }
}

function entitiesOf(em: EntityManager): object[] {
  return em.getUnitOfWork(false).getIdentityMap().values();
}

/** Hands the fork's entities, and the changes that it has not flushed, to `parent`. `lent` came from there. */
function merge(fork: EntityManager, parent: EntityManager, lent: readonly object[]): void {
  const from = fork.getUnitOfWork(false);
  const to = parent.getUnitOfWork(false);
  const managed = new Set(entitiesOf(fork));
  for (const entity of lent) if (!managed.has(entity)) to.unsetIdentity(entity);
  for (const entity of managed) {
    to.getPersistStack().delete(entity);
    if (!to.getIdentityMap().getByEntity(entity)) to.getIdentityMap().store(entity);
    helper(entity).__em = parent;
  }
  for (const entity of from.getPersistStack()) to.persist(entity);
  for (const entity of from.getRemoveStack()) to.remove(entity);
}

/** Returns what puts `entity` back as the database has it now, and under `em`. */
function remember(entity: object, em: EntityManager): () => void {
  const state = helper(entity);
  const { __meta: meta, __originalEntityData: stored, __initialized: wasLoaded } = state;
  const data = stored && { ...stored };
  const collections = Object.values(entity)
    .filter((value): value is Collection<object> => Utils.isCollection(value))
    .map(
      (collection) =>
        [collection, collection.isInitialized() ? [...(collection.getSnapshot() ?? [])] : undefined] as const,
    );

  return () => {
    state.__em = em;
    em.getUnitOfWork(false).getIdentityMap().store(entity);
    if (!wasLoaded) state.__initialized = false;
    if (!data) return;
    const empty = Object.fromEntries(
      meta.comparableProps.filter(({ name }) => !(name in data)).map(({ name }) => [name, undefined]),
    );
    Object.assign(entity, empty);
    em.getHydrator().hydrate(entity, meta, data, em.getEntityFactory(), 'full', false, true);
    state.__originalEntityData = data;
    for (const [collection, items] of collections) if (items) collection.hydrate(items, true);
  };
}
