import { isGeneratorFunction, isGeneratorObject } from 'node:util/types';
import { TxboundError } from '../errors.js';
import { quoted } from '../text.js';

/** Returns `value`, unless it is or makes something that runs only when it is consumed, outside the scope `name`. */
export function refuseLazy<T>(value: T, name: string): T {
  if (isGeneratorObject(value) || isGeneratorFunction(value)) {
    throw lazyResult(name, 'a generator', 'Collect its values and return those.');
  }
  if (isObservable(value)) throw lazyResult(name, 'an Observable', 'Return lastValueFrom(observable).');
  return value;
}

function isObservable(value: unknown): boolean {
  const candidate = value as { subscribe?: unknown; pipe?: unknown } | null | undefined;
  return typeof candidate?.subscribe === 'function' && typeof candidate.pipe === 'function';
}

function lazyResult(name: string, what: string, remedy: string): TxboundError {
  const message = `${quoted(name)} returns ${what}, whose statements would run after the transaction has ended. ${remedy}`;
  return new TxboundError('TX_PROPAGATION', message);
}
