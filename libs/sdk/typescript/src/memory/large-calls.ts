// Nothing can interrupt a native call, and a single one may fill the worker. So the usual ones are wrapped, to report
// their stack before they allocate.
import { MIB } from '../monitor/shared.js';
import { sum } from './account.js';

const GIANT_BYTES = 4 * MIB;
/** Node cuts smaller buffers from a pool that all runs share. */
const MIN_BUFFER_BYTES = 4096;
const SAMPLE_EVERY_BYTES = MIB / 2;

export interface LargeCallListener {
  beforeGiantCall(kind: 'heap' | 'buffers'): void;
  afterGiantCall(): void;
  /** The running code asks for data that Node will allocate later, with none of that code on the stack. */
  onRequest(): void;
  /** The buffer stands for this many bytes: its own, or those of the small ones since the last sample. */
  onBufferSample(buffer: ArrayBufferLike, bytes: number): void;
}

type Native = (this: unknown, ...args: unknown[]) => unknown;

let listener: LargeCallListener | undefined;
let isInstalled = false;
let unsampledBytes = 0;

export function listenToLargeCalls(next: LargeCallListener | undefined): void {
  listener = next;
  if (isInstalled) return;
  isInstalled = true;
  for (const name of ['alloc', 'allocUnsafe', 'allocUnsafeSlow'])
    wrap(Buffer, name, 'buffers', (_, size) => (typeof size === 'number' ? size : 0));
  wrap(Buffer, 'concat', 'buffers', (_, parts) => (Array.isArray(parts) ? sum(parts as unknown[], byteLengthOf) : 0));
  wrap(Object.getPrototypeOf(Uint8Array.prototype) as object, 'fill', 'buffers', byteLengthOf);
  const request = (original: Native, self: unknown, args: unknown[]): unknown => {
    listener?.onRequest();
    return Reflect.apply(original, self, args);
  };
  if ('fetch' in globalThis) Reflect.set(globalThis, 'fetch', new Proxy(fetch as Native, { apply: request }));
  wrap(JSON, 'parse', 'heap', (_, text) => (typeof text === 'string' || Buffer.isBuffer(text) ? text.length : 0));
}

const byteLengthOf = (view: unknown): number => (ArrayBuffer.isView(view) ? view.byteLength : 0);

function wrap(
  holder: object,
  name: string,
  kind: 'heap' | 'buffers',
  sizeOf: (self: unknown, first: unknown) => number,
): void {
  const apply = (original: Native, self: unknown, args: unknown[]): unknown => {
    const bytes = sizeOf(self, args[0]);
    if (!(bytes >= MIN_BUFFER_BYTES)) return Reflect.apply(original, self, args);
    if (bytes >= GIANT_BYTES) listener?.beforeGiantCall(kind);
    try {
      const result = Reflect.apply(original, self, args);
      if (kind === 'buffers') sample(result as ArrayBufferView, bytes);
      return result;
    } finally {
      if (bytes >= GIANT_BYTES) listener?.afterGiantCall();
    }
  };
  Reflect.set(holder, name, new Proxy(Reflect.get(holder, name) as Native, { apply }));
}

function sample({ buffer }: ArrayBufferView, bytes: number): void {
  if (bytes >= SAMPLE_EVERY_BYTES) return listener?.onBufferSample(buffer, bytes);
  unsampledBytes += bytes;
  if (unsampledBytes < SAMPLE_EVERY_BYTES) return;
  unsampledBytes -= SAMPLE_EVERY_BYTES;
  listener?.onBufferSample(buffer, SAMPLE_EVERY_BYTES);
}
