import { isGeneratorFunction, isGeneratorObject, isPromise } from 'node:util/types';
import { attempt } from '../context.js';
import { TxboundError } from '../errors.js';
import { quoted } from '../text.js';
import type { Work } from './propagation.js';

/** Returns `value`, unless it is or makes something that runs only when it is consumed, after `name` has ended. */
export function refuseLazy<T>(value: T, name: string): T {
  if (isGeneratorObject(value) || isGeneratorFunction(value)) {
    throw lazyResult(name, 'a generator', 'Collect its values and return those.');
  }
  if (isObservable(value)) {
    throw lazyResult(name, 'an Observable', 'Return lastValueFrom(observable).');
  }
  if (Array.isArray(value) && hasMethod(value[0], 'then') && !isPromise(value[0])) {
    throw lazyResult(name, 'an array of query builders', 'Return Promise.all(builders).');
  }
  return value;
}

/** `work`, with its result checked wherever it runs in a transaction. */
export function refusingLazy<T>(work: Work<T>, name: string): Work<T> {
  return (tx) => attempt(work, tx).then((result) => (tx ? refuseLazy(result, name) : result));
}

/** Runs an Observable to its end, as Nest does with a handler's. Any other value is returned as it is. */
export function subscribed(value: unknown): unknown {
  return isObservable(value) ? new Promise<void>((complete, error) => value.subscribe({ complete, error })) : value;
}

function isObservable(value: unknown): value is { subscribe(observer: object): unknown } {
  return hasMethod(value, 'subscribe') && hasMethod(value, 'pipe');
}

function hasMethod(value: unknown, name: string): boolean {
  return typeof (value as Record<string, unknown> | null | undefined)?.[name] === 'function';
}

function lazyResult(name: string, what: string, remedy: string): TxboundError {
  const message = `${quoted(name)} returns ${what}, whose work could start after it has ended, or never. ${remedy}`;
  return new TxboundError('TX_PROPAGATION', message);
}
