const NUMBER = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });
const MOST_LISTED = 8;

export function number(value: number): string {
  return NUMBER.format(value);
}

/** Such as `1 row` and `1,200 rows`. */
export function count(value: number, noun: string): string {
  return `${number(value)} ${noun}${value === 1 ? '' : 's'}`;
}

export function seconds(value: number): string {
  if (value < 120) return `${number(value)} s`;
  return value < 7200 ? `${number(value / 60)} min` : `${number(value / 3600)} h`;
}

export function milliseconds(value: number): string {
  return value < 1000 ? `${number(value)} ms` : seconds(value / 1000);
}

export function listed(items: readonly (string | number)[]): string {
  const rest = items.length - MOST_LISTED;
  return items.slice(0, MOST_LISTED).join(', ') + (rest > 0 ? ` and ${number(rest)} more` : '');
}
