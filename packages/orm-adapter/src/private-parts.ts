import { check } from 'txbound/adapter';

/** Refuses a version of a library that lacks one of the undocumented `parts` that its entry relies on. */
export function requireParts(caller: string, supported: string, parts: Readonly<Record<string, unknown>>): void {
  const missing = Object.keys(parts).filter((name) => !parts[name]);
  if (missing.length === 0) return;
  const problem = `this version is not as expected (${missing.join(', ')}), and could lose a write. Install ${supported}`;
  throw check.invalid(caller, problem);
}

/** `names`, each with whether `owner` has such a method. */
export function methods(owner: unknown, ...names: string[]): Record<string, boolean> {
  const members = Object(owner) as Record<string, unknown>;
  return Object.fromEntries(names.map((name) => [name, typeof members[name] === 'function']));
}
