import { Readable } from 'node:stream';
import { isGeneratorFunction, isGeneratorObject, isPromise } from 'node:util/types';
import { runIn, type Frame } from '../context/frame.js';
import { TxboundError } from '../errors.js';
import { quoted } from '../text.js';

/**
 * The error for a result that runs only when it is consumed, after `name` has ended. It also looks at the members of a
 * plain object, and the first of an array. A `Readable` is tied to `inside` instead, so its late statements are refused.
 */
export function lazyObjection(value: unknown, name: string, inside?: Frame, depth = 2): TxboundError | undefined {
  if (Object(value) !== value) return undefined;
  const lazy = (what: string, remedy: string): TxboundError => {
    const message = `${quoted(name)} returns ${what}, whose work could start after it has ended, or never. ${remedy}`;
    return new TxboundError('TX_PROPAGATION', message);
  };
  let members: unknown[] = [];
  if (Array.isArray(value)) {
    members = value.slice(0, 1);
    if (hasMethod(value[0], 'then') && !isPromise(value[0])) {
      return lazy('an array of query builders', 'Return Promise.all(builders).');
    }
  } else if (isObservable(value)) return lazy('an Observable', 'Return lastValueFrom(observable).');
  else if (Object.getPrototypeOf(value) === Object.prototype) members = Object.values(value as object);
  else if (isGeneratorObject(value) || isGeneratorFunction(value)) {
    return lazy('a generator', 'Collect its values and return those.');
  } else if (inside && value instanceof Readable) {
    const { _read } = value;
    value._read = (size) => runIn(inside, () => _read.call(value, size));
  }
  for (const member of depth > 0 ? members : []) {
    const objection = typeof member === 'object' && lazyObjection(member, name, inside, depth - 1);
    if (objection) return objection;
  }
  return undefined;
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
