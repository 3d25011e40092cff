export type AnyFunction = (...args: never) => unknown;

/** The part of reflect-metadata that is used here. It is present only if the application loaded it. */
interface Metadata {
  getOwnMetadataKeys(target: object): unknown[];
  getOwnMetadata(key: unknown, target: object): unknown;
  defineMetadata(key: unknown, value: unknown, target: object): void;
}

/** Gives `wrapper` the name, arity and metadata of `original`. */
export function standIn<W extends object>(wrapper: W, original: { name: string; length: number }): W {
  Object.defineProperties(wrapper, {
    name: { value: original.name, configurable: true },
    length: { value: original.length, configurable: true },
  });
  return copyMetadata(wrapper, original);
}

/** Frameworks keep routes and auth guards in a function's metadata, so a wrapper without it would silently drop them. */
export function copyMetadata<W extends object>(wrapper: W, original: object): W {
  if ('getOwnMetadataKeys' in Reflect) {
    const metadata = Reflect as unknown as Metadata;
    for (const key of metadata.getOwnMetadataKeys(original)) {
      metadata.defineMetadata(key, metadata.getOwnMetadata(key, original), wrapper);
    }
  }
  return wrapper;
}

/** Leaves a mark that other decorators' wrappers copy along, if the application has loaded reflect-metadata. */
export function mark<T extends object>(target: T, key: string, value: object): T {
  (Reflect as Partial<Metadata>).defineMetadata?.(key, value, target);
  return target;
}

export function markOf(target: object, key: string): unknown {
  return (Reflect as Partial<Metadata>).getOwnMetadata?.(key, target);
}

/** A decorator's arguments in either convention: standard, or `experimentalDecorators`. */
export type DecoratorArguments = [
  target: object,
  contextOrKey?: DecoratorContext | string | symbol,
  PropertyDescriptor?,
];

export interface DecoratedMethod {
  readonly method: AnyFunction;
  /** `Class.method`. Under standard decorators the class is known only once it has an instance. */
  readonly name: () => string;
  /** What the decorator returns to put `wrapper` in the method's place. */
  readonly replaceWith: (wrapper: AnyFunction) => unknown;
}

/** Undefined when the decorated thing is not a method. */
export function decoratedMethod(...[target, context, descriptor]: DecoratorArguments): DecoratedMethod | undefined {
  if (typeof context === 'object') {
    if (context.kind !== 'method') return undefined;
    const method = target as AnyFunction;
    let name: string | undefined;
    context.addInitializer(function () {
      name ??= qualified(this as object, context.name);
    });
    return { method, name: () => name ?? String(context.name), replaceWith: (wrapper) => standIn(wrapper, method) };
  }
  if (context === undefined || typeof descriptor?.value !== 'function') return undefined;
  const method = descriptor.value as AnyFunction;
  const name = qualified(target, context);
  return { method, name: () => name, replaceWith: (wrapper) => ({ ...descriptor, value: standIn(wrapper, method) }) };
}

function qualified(owner: object, key: string | symbol): string {
  return `${(typeof owner === 'function' ? owner : owner.constructor).name}.${String(key)}`;
}

/**
 * For a method that is replaced on each request or query. V8 puts a function literal that is assigned straight to a
 * property in the old generation, from where it keeps all that it closes over alive until a full collection.
 */
export function setMethod<T extends object, Key extends keyof T>(target: T, key: Key, method: T[Key]): void {
  target[key] = method;
}
