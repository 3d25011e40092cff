/** A digest spaces and quotes a statement in its own way, and folds its lists of values. Its names are the same. */
export function shapeOf(statement: string): string {
  return statement.replace(/[^\p{L}\d]/gu, '').toLowerCase();
}
