import { decoratedMethod, mark, markOf, standIn, type AnyFunction, type DecoratorArguments } from '../decorate.js';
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

export interface TransactionalMethod {
  /** Called inside each call's scope, before the method. */
  onEnter?: () => void;
}

/** Undefined unless `method` has `@Transactional()`, and the application has loaded reflect-metadata. */
export function transactionalMethod(method: object): TransactionalMethod | undefined {
  return markOf(method, TRANSACTIONAL) as TransactionalMethod | undefined;
}

/** Runs each call of a method in a transaction named `Class.method`. For standard and experimental decorators. */
export function Transactional(given?: TransactionOptions, ...misplaced: never[]): TransactionalDecorator {
  // Without its parentheses an experimental decorator would leave the method as it is, in silence.
  if (misplaced.length > 0) throw invalid('@Transactional', 'write it with parentheses, as @Transactional()');
  const options = parseTransactionOptions(given, '@Transactional');
  const callSite = new CallSite(Transactional);
  return ((...args: DecoratorArguments): unknown => {
    const decorated = decoratedMethod(...args);
    if (!decorated) throw invalid('@Transactional', 'it decorates methods only, not classes, fields or accessors');
    const marker: TransactionalMethod = {};
    const wrapper = wrap(decorated.method, options, decorated.name, callSite, marker);
    return decorated.replaceWith(mark(wrapper, TRANSACTIONAL, marker));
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
  marker?: TransactionalMethod,
): AnyFunction {
  const objection = lazyObjection(fn, defaultName());
  if (objection) throw objection;
  return function (this: unknown, ...args: unknown[]): Promise<unknown> {
    const plan = { name: options.name ?? defaultName(), options, callSite };
    return enterScope(plan, (): unknown => {
      marker?.onEnter?.();
      return Reflect.apply(fn, this, args);
    });
  };
}
