const LONGEST_KEY = 2000;
const MOST_KEYS = 2000;

/** Remembers what `compute` gives for texts that recur, in bounded memory. */
export function memoize<T>(compute: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => {
    if (text.length > LONGEST_KEY) return compute(text);
    let value = known.get(text);
    if (value !== undefined) return value;
    if (known.size === MOST_KEYS) known.clear();
    known.set(text, (value = compute(text)));
    return value;
  };
}
