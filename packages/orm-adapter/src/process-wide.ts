/** State that every evaluation of this package shares. Next.js and Jest make several, and all may serve one database. */
export function processWide<T>(name: string, initial: T): T {
  return ((globalThis as Record<symbol, T>)[Symbol.for(`txbound.${name}`)] ??= initial);
}
