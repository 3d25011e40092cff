/** The same for every table, so that tables line up under each other. */
const FIRST_COLUMN_WIDTH = 42;

export function markdownTable(headings: readonly string[], rows: readonly (readonly string[])[]): string {
  const lines = [headings, headings.map(() => '---'), ...rows];
  const pad = (cell: string, at: number): string =>
    at ? cell.padStart(Math.max(...lines.map((cells) => cells[at]?.length ?? 0))) : cell.padEnd(FIRST_COLUMN_WIDTH);
  return lines.map((cells) => `| ${cells.map(pad).join(' | ')} |`).join('\n');
}
