import { describeSql } from 'txbound/adapter';

/**
 * A statement without its values and comments. Where a literal ends depends on its session's `sql_mode`, which is not
 * visible, so the text stops where the two possible readings part.
 */
export function redact(sql: string): string {
  const statement = describeSql(sql);
  const { text } = statement.redacted(true);
  if (!sql.includes('\\')) return text;
  const other = statement.redacted(false).text;
  if (text === other) return text;
  let agreed = 0;
  while (text[agreed] === other[agreed]) agreed++;
  return `${text.slice(0, agreed).trimEnd()} ...`;
}
