import { helper, JsonType, ReferenceKind, Utils, type Collection, type EntityManager } from '@mikro-orm/mysql';

/** Returns what puts `entity` back under `em` as it is now, with the changes that it has now still to be flushed. */
export function remember(entity: object, em: EntityManager): () => void {
  const state = helper(entity);
  const { __meta: meta, __originalEntityData: stored, __initialized, __managed } = state;
  const before = { __initialized, __managed, __em: state.__em && em, __originalEntityData: stored && { ...stored } };
  const values = entity as Record<string, unknown>;
  const data = __initialized ? em.getComparator().prepareEntity(entity) : undefined;
  // `data` leaves out what is empty, cannot name an entity that has no key yet, and has JSON as text.
  const references = meta.hydrateProps.flatMap(({ name, kind, embedded, customType }): [string, unknown][] => {
    if (embedded) return [];
    if (customType instanceof JsonType) return [[name, Utils.copy(values[name])]];
    const isValue = kind === ReferenceKind.SCALAR || kind === ReferenceKind.EMBEDDED;
    return isValue && data && name in data ? [] : [[name, values[name]]];
  });
  const collections = references.flatMap(([, value]) => (Utils.isCollection(value) ? rememberItems(value) : []));

  return () => {
    if (data) em.getHydrator().hydrate(entity, meta, data, em.getEntityFactory(), 'full', false, true);
    for (const [name, value] of references) if (values[name] !== value) values[name] = value;
    for (const restore of collections) restore();
    Object.assign(state, before);
  };
}

function rememberItems(collection: Collection<object>): (() => void)[] {
  if (!collection.isInitialized()) return [];
  const stored = [...(collection.getSnapshot() ?? [])];
  const changed = collection.isDirty() && collection.getItems(false);
  const restore = (): void => {
    collection.hydrate(stored, true);
    if (changed) collection.set(changed);
  };
  return [restore];
}
