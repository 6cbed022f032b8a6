import { isUtf8 } from 'node:buffer';
import { InputError } from '@berthage/contracts';
import { getBOMEncoding } from '@exodus/bytes/encoding-lite.js';
import { maxOf } from '../peaks';
import { isKubectlTop, readKubectlTop } from './kubectl-top';
import { jsonIn, type PeakFile, type PeakOptions, refuseBinary, startOfJson, textOf } from './pasted';
import { readPrometheus } from './prometheus';
import { readTable } from './table';

const HEAD_BYTES = 256 * 1024;
/** The largest size that the catalogue takes. */
const MAX_PEAK_MIB = 4_194_304;

/** Reads the peaks from a file, whose format is recognized by its content. */
export async function readPeaks(file: Uint8Array, options: PeakOptions = {}): Promise<PeakFile> {
  const bytes = asUtf8(file);
  const head = bytes.toString('utf8', 0, HEAD_BYTES);
  refuseBinary(head);

  let read: PeakFile;
  if (startOfJson(head) !== -1) read = readPrometheus(jsonIn(bytes.toString()), options);
  else if (isKubectlTop(head)) read = readKubectlTop(bytes.toString(), options);
  else if (options.container === undefined) read = await readTable(bytes, head, options);
  else throw new InputError('--container is for the output of kubectl or Prometheus, and this is a table.');

  if (read.peaksMib.length === 0) throw new InputError('It holds no peaks.');
  const highest = maxOf(read.peaksMib, (mib) => mib);
  if (highest > MAX_PEAK_MIB) throw new InputError('It has a peak of over 4 TiB. Check the unit: are these bytes?');
  if (highest < 1) throw new InputError('No peak is as much as 1Mi. Check the unit and the column.');
  return read;
}

/**
 * Converts a file to UTF-8 with no byte-order mark. One that is so already is not copied, since it may have hundreds of
 * megabytes.
 */
function asUtf8(file: Uint8Array): Buffer {
  if (isUtf8(file) && !getBOMEncoding(file)) return Buffer.from(file.buffer, file.byteOffset, file.byteLength);
  return Buffer.from(textOf(file));
}
