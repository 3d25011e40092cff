/** Stands in for the application's error, which the library keeps to itself. */
export class RolledBack extends Error {
  override readonly name = 'ROLLBACK';
  override readonly message = 'The library rolled its transaction back.';
}
