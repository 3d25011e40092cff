/** `finally`, with one promise in place of four. Every promise costs a hook once async context is in use. */
export function onSettled<T>(work: Promise<T>, then: () => void): Promise<T> {
  return work.then(
    (value) => {
      then();
      return value;
    },
    (error: unknown) => {
      then();
      throw error;
    },
  );
}
