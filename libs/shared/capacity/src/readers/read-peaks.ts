import { isUtf8 } from 'node:buffer';
import { InputError } from '@berthage/contracts';
import { maxOf } from '../peaks';
import { isKubectlTop, readKubectlTop } from './kubectl-top';
import { jsonIn, type PeakFile, type PeakOptions, refuseBinary, startOfJson, textOf } from './pasted';
import { readPrometheus } from './prometheus';
import { readTable } from './table';

const HEAD_BYTES = 256 * 1024;
/** The largest size that the catalogue takes. */
const MAX_PEAK_MIB = 4_194_304;

/** Tells the kind of file by what it holds. */
export async function readPeaks(file: Uint8Array, options: PeakOptions = {}): Promise<PeakFile> {
  const bytes = withoutMark(file);
  const encoding = isUtf8(bytes) ? 'utf8' : 'latin1';
  const head = bytes.toString(encoding, 0, HEAD_BYTES);
  refuseBinary(head);

  let read: PeakFile;
  if (startOfJson(head) !== -1) read = readPrometheus(jsonIn(bytes.toString(encoding)), options);
  else if (isKubectlTop(head)) read = readKubectlTop(bytes.toString(encoding), options);
  else if (options.container === undefined) read = await readTable(bytes, encoding, head, options);
  else throw new InputError('--container is for the output of kubectl or Prometheus, and this is a table.');

  if (read.peaksMib.length === 0) throw new InputError('It holds no peaks.');
  const highest = maxOf(read.peaksMib, (mib) => mib);
  if (highest > MAX_PEAK_MIB) throw new InputError('It has a peak of over 4 TiB. Check the unit: are these bytes?');
  if (highest < 1) throw new InputError('No peak is as much as 1Mi. Check the unit and the column.');
  return read;
}

/** With no byte-order mark, and as UTF-8 if it was UTF-16. */
function withoutMark(file: Uint8Array): Buffer {
  const bytes = Buffer.from(file.buffer, file.byteOffset, file.byteLength);
  const mark = bytes.toString('hex', 0, 3);
  if (/^(fffe|feff)/.test(mark)) return Buffer.from(textOf(bytes));
  return mark === 'efbbbf' ? bytes.subarray(3) : bytes;
}
