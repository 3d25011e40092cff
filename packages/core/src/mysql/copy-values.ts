import { isAnyArrayBuffer, isDataView, isDate, isMap, isSet, isTypedArray } from 'node:util/types';

type Members = Record<PropertyKey, unknown>;
type SqlMode = { readonly noBackslashEscapes?: boolean } | undefined;

const DATE_GETTERS = Object.getOwnPropertyNames(Date.prototype).filter((key) => key.startsWith('get')) as 'getTime'[];
const EXPAND = Symbol.for('sql-escaper.expand');

/** A statement's values as they are now: it may be sent after its caller has reused a row, a batch or a buffer. */
export function copyValues(sql: string, values: unknown, prepared = false): unknown {
  if (typeof values !== 'object' || values === null) return values;
  const copyOne = prepared ? copyParameter : (value: unknown) => copy(value);
  if (Array.isArray(values)) return values.map(copyOne);
  // With named placeholders these are the values, and they may come from getters.
  const twin = (prepared ? {} : copy(values)) as Members;
  for (const name of [
    ...(prepared ? Object.keys(values).filter((key) => /^\d+$/.test(key)) : []),
    ...(sql.match(/(?<=:)\w+/g) ?? []),
  ]) {
    if (name in values && !Object.hasOwn(twin, name)) hide(twin, name, copyOne((values as Members)[name]));
  }
  return twin;
}

/** `execute` sends as JSON whatever can be, and refuses other objects. */
function copyParameter(value: unknown): unknown {
  if (typeof value !== 'object' || value === null || isDate(value) || ArrayBuffer.isView(value)) return copy(value);
  if (!(Array.isArray(value) || isPlain(value) || 'toJSON' in value) || EXPAND in value) return copy(value);
  const json = JSON.stringify(value);
  return { toJSON: (): unknown => JSON.parse(json) };
}

/**
 * A class instance keeps its class and its members, and the text that it would give now. The instances in it, such as
 * an entity's relations, are only ever written as text, so theirs are not copied.
 */
function copy(value: unknown, inInstance = false, copies?: Map<object, unknown>): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((member) => copy(member, inInstance, copies));
  if (isDate(value)) return copyDate(value);
  if (Buffer.isBuffer(value)) return Buffer.from(value);
  if (isTypedArray(value) || isAnyArrayBuffer(value)) return value.slice(0);
  if (isDataView(value)) return new DataView(value.buffer.slice(value.byteOffset, value.byteOffset + value.byteLength));
  if (isSet(value)) return new Set(copy([...value], inInstance, copies) as unknown[]);
  if (isMap(value)) return new Map(copy([...value], inInstance, copies) as [unknown, unknown][]);
  if (Object.prototype.toString.call(value).startsWith('[object Temporal.')) return value;
  if (copies?.has(value)) return copies.get(value);

  const plain = isPlain(value);
  const twin: Members = { ...value };
  for (const key of plain || !inInstance ? Object.keys(twin) : []) {
    if (typeof twin[key] !== 'object') continue;
    twin[key] = copy(twin[key], inInstance || !plain, (copies ??= new Map()).set(value, twin));
  }
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (prototype !== Object.prototype) Object.setPrototypeOf(twin, prototype);
  fixText(twin, value as Members);
  return twin;
}

/** A subclass may have a time zone of its own behind its getters. */
function copyDate(date: Date): Date {
  const twin = new Date(date);
  for (const key of Object.getPrototypeOf(date) === Date.prototype ? [] : DATE_GETTERS) {
    const part = date[key]();
    hide(twin, key, () => part);
  }
  return twin;
}

/** These methods may read private fields, which only `original` has. */
function fixText(twin: Members, original: Members): void {
  const { toSqlString, toString, toJSON } = original;
  if (typeof toSqlString === 'function') {
    const modes: SqlMode[] = [undefined, { noBackslashEscapes: true }];
    const [usual, literal] = modes.map((mode) => String(toSqlString.call(original, mode)));
    hide(twin, 'toSqlString', (mode: SqlMode) => (mode?.noBackslashEscapes ? literal : usual));
  }
  if (Symbol.toPrimitive in original || (typeof toString === 'function' && toString !== Object.prototype.toString)) {
    try {
      const text = String(original);
      hide(twin, Symbol.toPrimitive, () => text);
    } catch {
      // A row needs no text. If mysql2 asks for it after all, it gets the error.
    }
  }
  if (typeof toJSON === 'function') hide(twin, 'toJSON', toJSON.bind(original));
}

function hide(target: object, key: PropertyKey, value: unknown): void {
  Object.defineProperty(target, key, { value, enumerable: false });
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}
