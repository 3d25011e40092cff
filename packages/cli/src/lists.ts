export type Some<T> = [T, ...T[]];

/** The items that share a key, largest group first. Each group keeps the order of `items`. */
export function groupsOf<T>(items: Iterable<T>, keyOf: (item: T) => unknown): Some<T>[] {
  return [...indexBy(items, keyOf).values()].sort((a, b) => b.length - a.length);
}

export function indexBy<T, Key>(items: Iterable<T>, keyOf: (item: T) => Key): Map<Key, Some<T>> {
  const index = new Map<Key, Some<T>>();
  for (const item of items) {
    const key = keyOf(item);
    if (!index.get(key)?.push(item)) index.set(key, [item]);
  }
  return index;
}

export function largestFirst<T>(items: Iterable<T>, sizeOf: (item: T) => number): T[] {
  return [...items].sort((a, b) => sizeOf(b) - sizeOf(a));
}

export function sum<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

export function most<T>(items: readonly T[], valueOf: (item: T) => number): number {
  return items.reduce((largest, item) => Math.max(largest, valueOf(item)), 0);
}

export function isSome<T>(items: T[]): items is Some<T> {
  return items.length > 0;
}

/** Leaves out what a condition has turned off. */
export function present<T>(items: readonly (T | undefined | false | '' | 0)[]): T[] {
  return items.filter((item): item is T => Boolean(item));
}
