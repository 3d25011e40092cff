export interface Link<T> {
  readonly value: T;
  previous: Link<T> | undefined;
  next: Link<T> | undefined;
}

/** A queue whose members can leave from anywhere in constant time. */
export class List<T> {
  size = 0;
  #head: Link<T> | undefined;
  #tail: Link<T> | undefined;

  get first(): T | undefined {
    return this.#head?.value;
  }

  get last(): T | undefined {
    return this.#tail?.value;
  }

  push(value: T): Link<T> {
    const link: Link<T> = { value, previous: this.#tail, next: undefined };
    if (this.#tail) this.#tail.next = link;
    else this.#head = link;
    this.size++;
    return (this.#tail = link);
  }

  unshift(value: T): Link<T> {
    const link: Link<T> = { value, previous: undefined, next: this.#head };
    if (this.#head) this.#head.previous = link;
    else this.#tail = link;
    this.size++;
    return (this.#head = link);
  }

  /** `link` must be in this list. */
  remove(link: Link<T>): void {
    const { previous, next } = link;
    // A dead link in the old generation would keep its successors, and theirs, alive until a full collection.
    link.previous = link.next = undefined;
    if (previous) previous.next = next;
    else this.#head = next;
    if (next) next.previous = previous;
    else this.#tail = previous;
    this.size--;
  }

  *[Symbol.iterator](): Iterator<T> {
    for (let link = this.#head; link; link = link.next) yield link.value;
  }
}
