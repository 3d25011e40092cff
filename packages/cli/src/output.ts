import { text } from 'txbound/adapter';

/** Everything that reaches the terminal passes through this file, so no route or statement can act on it. */
export function print(lines: readonly string[]): void {
  process.stdout.write(`${lines.map(text.printable).join('\n')}\n`);
}

/** What `printable` spells out is also a JSON escape, so the values survive. */
export function jsonLines(value: unknown, indent = 2): string[] {
  return JSON.stringify(value, undefined, indent).split('\n').map(text.printable);
}

/** A complaint may repeat an argument, and a misplaced argument may be a URL with its password or token. */
export function complain(message: string): void {
  const discreet = message
    .replace(/:\/\/(?!user:password@).*@/g, '://***@')
    .replace(/(:\/\/[^\s?]*\?)[^\s'"]+/g, '$1***');
  process.stderr.write(`txbound: ${text.printable(discreet)}\n`);
}

export function clearScreen(): void {
  if (process.stdout.isTTY) console.clear();
}
