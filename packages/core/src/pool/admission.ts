/** A borrow as the policy knows it. */
export interface Place<T> {
  readonly borrow: T;
}

/** Decides which waiter gets the next free slot. It is only ever given places of its own making. */
export interface Admission<T> {
  readonly waiting: number;
  /** An `urgent` waiter holds a slot already, and frees nothing until it is served. */
  join(borrow: T, route: string, urgent: boolean, now: number): Place<T>;
  /** Who may take one of `free` slots, if anyone. */
  next(free: number, now: number): Place<T> | undefined;
  /** A waiter that `fits` the free slot and may go in place of `next`, else `next` itself. */
  insteadOf(next: Place<T>, fits: (borrow: T) => boolean, free: number, now: number): Place<T>;
  serve(place: Place<T>): void;
  /** Ends a borrow, whether it waits or holds. */
  leave(place: Place<T>): void;
  /** Who makes room in a full queue. */
  surplus(newcomer: Place<T>): Place<T>;
}
