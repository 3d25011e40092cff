const LONGEST_KEY = 2000;

/** Remembers what `compute` gives for texts that recur. It forgets one after `mostKeys` to twice as many others. */
export function memoize<T>(compute: (text: string) => T, mostKeys = 2000): (text: string) => T {
  let recent = new Map<string, T>();
  let earlier = new Map<string, T>();
  return (text) => {
    if (text.length > LONGEST_KEY) return compute(text);
    let value = recent.get(text);
    if (value !== undefined) return value;
    value = earlier.get(text) ?? compute(text);
    if (recent.size === mostKeys) [earlier, recent] = [recent, new Map()];
    recent.set(text, value);
    return value;
  };
}
