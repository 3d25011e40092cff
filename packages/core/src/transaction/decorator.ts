import { decoratedMethod, isMarked, mark, standIn, type AnyFunction, type DecoratorArguments } from '../decorate.js';
import { CallSite } from '../observe/call-site.js';
import { invalid, requireFunction } from '../options.js';
import { UNNAMED } from '../text.js';
import { lazyObjection } from './lazy-result.js';
import { parseTransactionOptions, type TransactionOptions } from './options.js';
import { enterScope } from './propagation.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- only `any` matches every method's parameters
type AsyncMethod = (this: any, ...args: any[]) => PromiseLike<unknown>;

export interface TransactionalDecorator {
  <M extends AsyncMethod>(method: M, context: ClassMethodDecoratorContext): M;
  <M extends AsyncMethod>(target: object, key: string | symbol, descriptor: TypedPropertyDescriptor<M>): void;
}

/** The metadata key of a decorated method. */
const TRANSACTIONAL = 'txbound:transactional';

/** Whether `method` has `@Transactional()`. It is known only where the application has loaded reflect-metadata. */
export const isTransactional = (method: object): boolean => isMarked(method, TRANSACTIONAL);

/** Runs each call of a method in a transaction named `Class.method`. For standard and experimental decorators. */
export function Transactional(given?: TransactionOptions, ...misplaced: never[]): TransactionalDecorator {
  // Without its parentheses an experimental decorator would leave the method as it is, in silence.
  if (misplaced.length > 0) throw invalid('@Transactional', 'write it with parentheses, as @Transactional()');
  const options = parseTransactionOptions(given, '@Transactional');
  const callSite = new CallSite(Transactional);
  return ((...args: DecoratorArguments): unknown => {
    const decorated = decoratedMethod(...args);
    if (!decorated) throw invalid('@Transactional', 'it decorates methods only, not classes, fields or accessors');
    return decorated.replaceWith(mark(wrap(decorated.method, options, decorated.name, callSite), TRANSACTIONAL));
  }) as TransactionalDecorator;
}

/**
 * Returns a function that runs each call of `fn` in a transaction: `@Transactional` for plain functions. The call
 * site that it reports is this call, which suits handlers that only a framework calls.
 */
export function inTransaction<This, Args extends unknown[], T>(
  fn: (this: This, ...args: Args) => T | PromiseLike<T>,
  given?: TransactionOptions,
): (this: This, ...args: Args) => Promise<T> {
  requireFunction(fn, 'inTransaction');
  const options = parseTransactionOptions(given, 'inTransaction');
  const wrapper = wrap(fn, options, () => fn.name || UNNAMED, new CallSite(inTransaction));
  return standIn(wrapper, fn) as (this: This, ...args: Args) => Promise<T>;
}

function wrap(
  fn: AnyFunction,
  options: TransactionOptions,
  defaultName: () => string,
  callSite: CallSite,
): AnyFunction {
  const objection = lazyObjection(fn, defaultName());
  if (objection) throw objection;
  return function (this: unknown, ...args: unknown[]): Promise<unknown> {
    const plan = { name: options.name ?? defaultName(), options, callSite };
    return enterScope(plan, (): unknown => Reflect.apply(fn, this, args));
  };
}
