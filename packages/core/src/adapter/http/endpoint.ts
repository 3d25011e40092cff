import type { Entry } from '../../observe/call-site.js';
import { invalid, requireFunction } from '../../options.js';
import type { TransactionOptions } from '../../transaction/options.js';
import { boundary, currentContext, type Boundary } from '../context.js';
import { Exchange, type Handling, type Rules } from './exchange.js';
import type { Visit } from './visit.js';

export interface TransactionalOptions extends Omit<TransactionOptions, 'propagation' | 'retries'> {
  /** Whether a response with this status commits. Default: below 400. */
  readonly commitOn?: ((status: number) => boolean) | undefined;
}

const REFUSED_OPTIONS = {
  retries: 'a handler cannot run twice on one response. Retry in a withTransaction() inside a plain handler',
  propagation: 'a request always begins its own transaction',
};

/** What every request to one `transactional` handler shares. */
export class Endpoint {
  readonly #boundary: Boundary;
  readonly #name: string;
  readonly #rules: Rules;

  /** Checks the arguments of `entry`, the adapter's `transactional`. */
  constructor(handler: Entry, given: TransactionalOptions = {}, entry: Entry) {
    requireFunction(handler, entry.name);
    if (typeof given !== 'object' || given === null) throw invalid(entry.name, 'expected one handler and options');
    const { commitOn = (status) => status < 400, ...rest } = given;
    if (typeof commitOn !== 'function') throw invalid(entry.name, '"commitOn": expected a function');
    const { options } = (this.#boundary = boundary(rest, entry));
    for (const key of ['retries', 'propagation'] as const) {
      if (options[key]) throw invalid(entry.name, `"${key}" is refused, because ${REFUSED_OPTIONS[key]}`);
    }
    this.#name = handler.name;
    this.#rules = { commitOn, readOnly: options.readOnly === true, enter: (work) => this.#enter(work) };
  }

  /**
   * If a wrapped handler of the same request is calling, runs `work` in that one's transaction. In one of its own, it
   * could wait for the caller's locks.
   */
  join<T>({ transaction }: Visit, work: () => T | PromiseLike<T>): Promise<T> | undefined {
    return transaction && transaction === currentContext(true).scope?.transaction ? this.#enter(work) : undefined;
  }

  /** Serves one request in a transaction of its own. */
  serve(visit: Visit, handling: Handling): void {
    visit.run(() => new Exchange(this.#rules, visit, handling).run());
  }

  /** An anonymous handler's transactions take the route's name. */
  #enter<T>(work: () => T | PromiseLike<T>): Promise<T> {
    return this.#boundary.run(this.#name || (currentContext().request?.route as string), work);
  }
}
