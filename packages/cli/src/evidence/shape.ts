/**
 * What a statement has in common with its digest, which spaces and quotes it in its own way, folds its lists of values
 * and, on MySQL 9, puts EXECUTE before a prepared one.
 */
export function shapeOf(statement: string): string {
  return statement.replace(/^EXECUTE |[^\p{L}\d]/gu, '').toLowerCase();
}
