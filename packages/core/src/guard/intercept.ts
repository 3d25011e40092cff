import { promisify, types } from 'node:util';
import { copyMetadata, standIn } from '../decorate.js';
import type { Entry } from '../observe/call-site.js';

/** Stands around a call of `entry`, and decides whether it goes ahead. */
export type Interceptor = (proceed: () => unknown, entry: Entry) => unknown;

type Callable = (...args: unknown[]) => unknown;
type Class = new (...args: unknown[]) => object;

/** Returns a stand-in for `root` that passes every call on it, and on the clients nested in it, through `intercept`. */
export function interceptCalls<T extends object>(root: T, intercept: Interceptor): T {
  const standIns = new WeakMap<object, object>();
  const originals = new WeakMap<object, object>();
  const rootClass = isClass(root) ? root : undefined;

  function wrap(target: object): object {
    let wrapper = standIns.get(target);
    if (!wrapper) {
      wrapper = proxyFor(target);
      standIns.set(target, wrapper);
      originals.set(wrapper, target);
    }
    return wrapper;
  }

  /** A call's result is data, unless it is the client again, as from a chained call, or a new one from a factory. */
  function guarded(result: unknown): unknown {
    if (Object(result) !== result || originals.has(result as object)) return result;
    const isClient =
      typeof result === 'function' || standIns.has(result as object) || (rootClass && result instanceof rootClass);
    return isClient ? wrap(result as object) : result;
  }

  /** Methods and getters run on the real object, which is the one that has the private fields. */
  function proxyFor(target: object): object {
    const callable = typeof target === 'function';
    // A proxy must report a frozen target's members unchanged, so it is built on an empty shell.
    const shell = callable ? function () {}.bind(undefined) : {};
    const proxy = new Proxy(shell, {
      get(_, key) {
        const member: unknown = Reflect.get(target, key);
        if (isPartOfClient(member, key)) return wrap(member);
        return isProtocolMethod(member, key) ? member.bind(target) : member;
      },
      apply: function apply(_, receiver: object, args): unknown {
        const proceed = (): unknown => Reflect.apply(target as Callable, originals.get(receiver) ?? receiver, args);
        return guarded(intercept(proceed, apply));
      },
      construct: (_, args, newTarget) =>
        originals.get(newTarget) === target
          ? wrap(new (target as Class)(...args))
          : Reflect.construct(target as Class, args, newTarget),
      set: (_, key, value) => Reflect.set(target, key, value),
      has: (_, key) => Reflect.has(target, key),
      deleteProperty: (_, key) => Reflect.deleteProperty(target, key),
      defineProperty: (_, key, descriptor) => Reflect.defineProperty(target, key, descriptor),
      ownKeys: () => Reflect.ownKeys(target),
      getPrototypeOf: () => Reflect.getPrototypeOf(target),
      getOwnPropertyDescriptor(_, key) {
        const descriptor = Reflect.getOwnPropertyDescriptor(target, key);
        return descriptor && { ...descriptor, configurable: true };
      },
    });
    return callable ? copyMetadata(proxy, target) : proxy;
  }

  /** A subclass keeps `instanceof` and injection metadata. Its own subclasses get the guarded methods, but no proxy. */
  function subclass(Base: Class): Class {
    class Guarded extends Base {
      constructor(...args: unknown[]) {
        super(...args);
        if (new.target === Guarded) return wrap(this);
      }
    }
    const define = (owner: object, key: string, method: object): unknown =>
      Object.defineProperty(owner, key, { value: wrap(method), writable: true, configurable: true });
    for (const [key, method] of methodsOf(Base.prototype as object)) define(Guarded.prototype, key, method);

    // Statics live and run on the base class, which is the one that has the static private fields.
    for (const [key, method] of methodsOf(Base)) {
      const onBase = (...args: unknown[]): unknown => {
        const result = (method as Callable).apply(Base, args);
        return (result as object | undefined)?.constructor === Promise
          ? (result as Promise<unknown>).then(guarded)
          : result;
      };
      define(Guarded, key, standIn(onBase, method as Callable));
    }
    const owner = (receiver: unknown): unknown => (receiver === Guarded ? Base : receiver);
    const statics = new Proxy(Base, {
      get: (_, key, receiver): unknown => Reflect.get(Base, key, owner(receiver)),
      set: (_, key, value, receiver) => Reflect.set(Base, key, value, owner(receiver)),
    });
    Object.setPrototypeOf(Guarded, statics);
    return standIn(Guarded, Base);
  }

  /** Guarded once is enough, and what is not a function or a client is data. */
  function isPartOfClient(member: unknown, key: string | symbol): member is object {
    if (Object(member) !== member || originals.has(member as object)) return false;
    if (typeof key === 'symbol') return key === promisify.custom;
    if (
      key === 'prototype' ||
      key in Object.prototype ||
      (key in Function.prototype && member === Reflect.get(Function.prototype, key))
    )
      return false;
    return !isErrorClass(member) && !isData(member);
  }

  return (rootClass ? subclass(rootClass) : wrap(root)) as T;
}

function isClass(value: unknown): value is Class {
  return typeof value === 'function' && Function.prototype.toString.call(value).startsWith('class');
}

function isErrorClass(value: unknown): boolean {
  return typeof value === 'function' && value.prototype instanceof Error;
}

/** One that the language calls, such as `toString` or `Symbol.asyncDispose`, where the client has its own. */
function isProtocolMethod(member: unknown, key: string | symbol): member is Callable {
  if (typeof member !== 'function' || key === 'constructor' || member === Reflect.get(Function.prototype, key))
    return false;
  return typeof key === 'symbol' || key in Object.prototype;
}

function isData(value: unknown): boolean {
  return (
    Array.isArray(value) ||
    ArrayBuffer.isView(value) ||
    value instanceof URL ||
    [types.isDate, types.isMap, types.isSet, types.isRegExp, types.isPromise].some((is) => is(value))
  );
}

/** The methods that `owner` has or inherits, without running any getter. */
function methodsOf(owner: object): Map<string, object> {
  const methods = new Map<string, object>();
  const seen = new Set(['constructor']);
  for (
    let at = owner;
    at && at !== Object.prototype && at !== Function.prototype;
    at = Object.getPrototypeOf(at) as object
  ) {
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(at))) {
      if (!seen.has(key) && typeof value === 'function' && !isClass(value)) methods.set(key, value as object);
      seen.add(key);
    }
  }
  return methods;
}
