import { isGeneratorFunction, isGeneratorObject, isPromise } from 'node:util/types';
import { TxboundError } from '../errors.js';
import { quoted } from '../text.js';

/** Returns `value`, unless it is or makes something that runs only when it is consumed, after `name` has ended. */
export function refuseLazy<T>(value: T, name: string): T {
  if (isGeneratorObject(value) || isGeneratorFunction(value)) {
    throw lazyResult(name, 'a generator', 'Collect its values and return those.');
  }
  if (hasMethod(value, 'subscribe') && hasMethod(value, 'pipe')) {
    throw lazyResult(name, 'an Observable', 'Return lastValueFrom(observable).');
  }
  if (Array.isArray(value) && hasMethod(value[0], 'then') && !isPromise(value[0])) {
    throw lazyResult(name, 'an array of query builders', 'Return Promise.all(builders).');
  }
  return value;
}

function hasMethod(value: unknown, name: string): boolean {
  return typeof (value as Record<string, unknown> | null | undefined)?.[name] === 'function';
}

function lazyResult(name: string, what: string, remedy: string): TxboundError {
  const message = `${quoted(name)} returns ${what}, whose work would start after it has ended, or never. ${remedy}`;
  return new TxboundError('TX_PROPAGATION', message);
}
