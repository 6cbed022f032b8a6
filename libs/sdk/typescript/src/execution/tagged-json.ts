// JSON for the values that JSON alone would lose: each becomes `{ "$berthage": TYPE, "value": … }`.
import { types } from 'node:util';
import { type ErrorRecord, errorFrom, isError, recordOf } from './error-record.js';

export const TAG = '$berthage';

const TYPED_ARRAYS = {
  Int8Array,
  Uint8Array,
  Uint8ClampedArray,
  Int16Array,
  Uint16Array,
  Int32Array,
  Uint32Array,
  Float32Array,
  Float64Array,
  BigInt64Array,
  BigUint64Array,
  DataView,
};

type Fields = Record<string, unknown>;

/** Wraps a step's whole result, to have its dates and URLs tagged too. In any other result they become strings. */
export class KeepingDates {
  constructor(readonly value: unknown) {}

  toJSON(): unknown {
    return this.value;
  }
}

/** Rewrites one value for `JSON.stringify`, and notes the types that it met. Whatever needs no tag is shared, not copied. */
export class Tagger {
  readonly taggedTypes = new Set<string>();
  /** Functions, symbols and instances of classes, of which only the enumerable fields are kept. */
  readonly lostTypes = new Set<string>();
  /** The lost types that have no enumerable field, so that nothing of them is left. */
  readonly emptyTypes = new Set<string>();
  /** An object was replaced by what its `toJSON` returned. */
  usedToJson = false;
  private keepsDates = false;
  private openCollections = 0;

  constructor(private readonly maxDepth: number) {}

  tag(value: unknown, depth = 0, key = ''): unknown {
    if (typeof value === 'number') return Number.isFinite(value) ? value : this.tagNonFinite(value);
    // A program that has given BigInt a toJSON expects what that returns.
    if (typeof value === 'bigint') return 'toJSON' in Object(value) ? value : this.tagged('BigInt', String(value));
    if (typeof value === 'function' || typeof value === 'symbol') this.lose(typeof value, true);
    if (typeof value !== 'object' || value === null) return value;
    if (depth > this.maxDepth)
      throw new RangeError(`It holds a cycle, or is nested deeper than the limit of ${this.maxDepth}.`);

    if (Buffer.isBuffer(value)) return this.tagged('Buffer', value.toString('base64'));
    if (value instanceof KeepingDates) {
      this.keepsDates = true;
      return this.tag(value.value, depth);
    }
    if (this.keepsDates && Object.getPrototypeOf(value) === Date.prototype)
      return this.tagged('Date', (value as Date).toJSON());
    if (this.keepsDates && value instanceof URL) return this.tagged('URL', value.href);
    const { toJSON } = value as Fields;
    if (typeof toJSON !== 'function') return this.tagObject(value, depth + 1);
    this.usedToJson = true;
    // As in JSON.stringify, what toJSON returns is not asked again.
    const json: unknown = toJSON.call(value, key);
    const hasToJson = typeof json === 'object' && json !== null && 'toJSON' in json;
    return this.tag(hasToJson ? { ...json, toJSON: undefined } : json, depth + 1);
  }

  /**
   * NaN and Infinity become null outside a Map or a Set, because code that was written for 0.1.0 may count on that, as
   * in `result.retries ?? 3`. Such code never saw inside a Map or a Set, so there they are kept.
   */
  private tagNonFinite(value: number): unknown {
    if (this.keepsDates || this.openCollections > 0) return this.tagged('Number', String(value));
    this.lose(String(value), true);
    return null;
  }

  private tagObject(value: object, depth: number): unknown {
    if (Array.isArray(value)) {
      if ((value as RegExpMatchArray).groups) this.lose('the groups of a match', false);
      return this.tagItems(value, depth);
    }
    const prototype = Object.getPrototypeOf(value) as object | null;
    // The prototype is not compared with Object's, because a test runner may have made the value in another realm.
    if (prototype === null || Object.getPrototypeOf(prototype) === null) return this.tagFields(value as Fields, depth);
    if (types.isBoxedPrimitive(value)) return value;

    const type = typeNameOf(value);
    if (ArrayBuffer.isView(value) && Object.hasOwn(TYPED_ARRAYS, type))
      return this.tagged(type, Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('base64'));
    if (types.isAnyArrayBuffer(value)) return this.tagged('ArrayBuffer', Buffer.from(value).toString('base64'));
    if (types.isRegExp(value)) return this.tagged('RegExp', [value.source, value.flags]);
    if (isError(value))
      return this.tagged('Error', [recordOf(value), this.tagFields(Object.fromEntries(Object.entries(value)), depth)]);

    if (types.isMap(value) || types.isSet(value)) return this.tagCollection(value, type, depth);
    this.lose(type, Object.keys(value).length === 0);
    return this.tagFields(value as Fields, depth);
  }

  private tagCollection(collection: Map<unknown, unknown> | Set<unknown>, type: string, depth: number): Fields {
    const kind = types.isMap(collection) ? 'Map' : 'Set';
    if (type !== kind) this.lose(type, false);
    // The type is noted before the members are tagged, since they may turn out to hold a cycle.
    this.taggedTypes.add(kind);
    const member = (one: unknown): unknown => (one === undefined ? { [TAG]: 'Undefined' } : this.tag(one, depth));
    this.openCollections++;
    const members = types.isMap(collection)
      ? [...collection].map((entry) => entry.map(member))
      : [...collection].map(member);
    this.openCollections--;
    const fields = Object.entries(collection);
    return {
      ...this.tagged(kind, members),
      fields: fields.length > 0 ? this.tagFields(Object.fromEntries(fields), depth) : undefined,
    };
  }

  private tagItems(items: unknown[], depth: number): unknown[] {
    let copy: unknown[] | undefined;
    for (let at = 0; at < items.length; at++) {
      const tagged = this.tag(items[at], depth);
      if (tagged !== items[at]) (copy ??= [...items])[at] = tagged;
    }
    return copy ?? items;
  }

  private tagFields(fields: Fields, depth: number): Fields {
    let copy: Fields | undefined;
    for (const key of Object.keys(fields)) {
      const field = fields[key];
      const tagged = this.tag(field, depth, key);
      if (tagged !== field) (copy ??= { ...fields })[key] = tagged;
    }
    const result = copy ?? fields;
    // Data from outside may look like a tagged value. As a list of entries, it cannot be taken for one.
    const { [TAG]: tag } = result;
    if (typeof tag !== 'string' || !/^[A-Z]/.test(tag)) return result;
    const entries = Object.entries(result).filter(([, field]) => field !== undefined);
    return this.tagged('Object', entries);
  }

  private tagged(type: string, value: unknown): Fields {
    this.taggedTypes.add(type);
    return { [TAG]: type, value };
  }

  private lose(type: string, isEmpty: boolean): void {
    this.lostTypes.add(type);
    if (isEmpty) this.emptyTypes.add(type);
  }
}

/** The name of a value's class. An iterator has no class of its own, so its `Symbol.toStringTag` is used. */
function typeNameOf(value: object): string {
  const { constructor, [Symbol.toStringTag]: label } = value as {
    constructor?: unknown;
    [Symbol.toStringTag]?: string;
  };
  const isNamed = typeof constructor === 'function' && !['', 'Object'].includes(constructor.name);
  return isNamed ? constructor.name : (label ?? 'unnamed class');
}

/** A reviver for `JSON.parse`. A tag that is unknown or malformed, as a person may type one for a held call, stays data. */
export function reviveTagged(_key: string, parsed: unknown): unknown {
  const { [TAG]: type, value } = (parsed ?? {}) as Fields;
  if (typeof type !== 'string') return parsed;
  try {
    return revive(type, value as never, parsed);
  } catch {
    return parsed;
  }
}

function revive(type: string, value: never, parsed: unknown): unknown {
  switch (type) {
    case 'Undefined':
      return undefined;
    case 'Number':
      return Number(value);
    case 'BigInt':
      return BigInt(value);
    case 'Date':
      return new Date(String(value));
    case 'URL':
      return new URL(value);
    case 'Map':
      return Object.assign(new Map(value), (parsed as Fields).fields);
    case 'Set':
      return Object.assign(new Set(value), (parsed as Fields).fields);
    case 'Object':
      return Object.fromEntries(value);
    case 'RegExp':
      return new RegExp(...(value as [string, string]));
    case 'Error':
      return errorFrom(...(value as [ErrorRecord, Fields]));
    case 'Buffer':
      return withJsonFields(Buffer.from(value, 'base64'));
    case 'ArrayBuffer':
      return bytesOf(value);
    default:
      return Object.hasOwn(TYPED_ARRAYS, type)
        ? new (TYPED_ARRAYS[type as keyof typeof TYPED_ARRAYS] as new (bytes: ArrayBuffer) => object)(bytesOf(value))
        : parsed;
  }
}

/** A small Buffer is a slice of a shared pool, so its bytes are copied out. */
function bytesOf(base64: string): ArrayBuffer {
  return new Uint8Array(Buffer.from(base64, 'base64')).buffer;
}

/** Code that was written for the 0.1.0 SDK got a Buffer as `{ type: 'Buffer', data: [...] }`, and reads those fields. */
function withJsonFields(buffer: Buffer): Buffer {
  let data: unknown;
  return Object.defineProperties(buffer, {
    type: { value: 'Buffer', writable: true, configurable: true },
    data: { get: () => (data ??= [...buffer]), set: (value: unknown) => void (data = value), configurable: true },
  });
}
