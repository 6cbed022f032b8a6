import { mibOf, millisOf, parseQuantity } from './quantity';

const MAX_MIB = 2 ** 31 - 1;
const MAX_MILLIS = 2 ** 31 - 1;

/** Something typed or pasted that cannot be used. The message names the cause, and what to write instead. */
export class InputError extends Error {}

/**
 * The Kubernetes suffix for a unit of memory as people write it; undefined if it is none. KB, MB and GB are binary, as
 * Berthage prints them. A lone `m` is left out: to Kubernetes it is a thousandth, and to Docker a MiB.
 */
export function memorySuffix(unit: string): string | undefined {
  if (/^(b|bytes?)$/i.test(unit)) return '';
  const [, prefix, ending] = /^([kmgtp])(i|ib|b)?$/i.exec(unit) ?? [];
  if (prefix === undefined || unit === 'm') return undefined;
  return ending === undefined ? prefix.toUpperCase().replace('K', 'k') : `${prefix.toUpperCase()}i`;
}

function splitAmount(text: string, example: string): [string, string] {
  const [, number, unit = ''] = /^([+-]?[\d.,]+(?:e[+-]?\d+)?)\s*([a-z]*)$/i.exec(text.trim()) ?? [];
  if (number === undefined) throw new InputError(`It must be ${example}.`);
  if (number.includes(',')) throw new InputError('Write it with a decimal point, and with no separator of thousands.');
  if (number.startsWith('-')) throw new InputError(`It cannot be negative: write ${example}.`);
  return [number, unit];
}

/** In MiB, which need not be whole. */
export function parseTypedMemory(text: string, { mayBeZero = false } = {}): number {
  const example = 'an amount of memory with its unit, such as 512Mi or 1.5GB';
  const [number, unit] = splitAmount(text, example);
  // The API server itself writes 1.1Gi as 1181116006400m.
  const quantity = parseQuantity(number + (memorySuffix(unit) ?? unit));
  if (quantity === undefined) throw new InputError(`It must be ${example}.`);
  const mib = mibOf(quantity);
  if (mib === 0 && !mayBeZero) throw new InputError(`It cannot be zero: write ${example}.`);
  if (mib > 0 && mib < 1 && (unit === 'm' || unit === '')) {
    const meaning = unit === 'm' ? 'The suffix m means thousandths of a byte' : 'With no unit it means bytes';
    throw new InputError(`${meaning}. Did you mean ${likelyAmounts(number, unit)}?`);
  }
  if (mib > MAX_MIB) throw new InputError('That is more memory than any machine has. Check the unit.');
  return mib;
}

/** No worker is smaller than 64 MiB, so a bare 16 is gigabytes. A bare 128 could be a worker's MiB or a node's GB. */
function likelyAmounts(number: string, unit: string): string {
  if (unit !== '' || Number(number) > 256) return `${number}Mi`;
  return Number(number) < 64 ? `${number}GB` : `${number}Mi or ${number}GB`;
}

/** In thousandths of a vCPU, rounded up. */
export function parseTypedCpu(text: string, { mayBeZero = false } = {}): number {
  const example = 'a number of vCPU, such as 2, 0.5 or 500m';
  const [number, unit] = splitAmount(text, example);
  const suffix = /^(v?cpus?|cores?)$/i.test(unit) ? '' : unit;
  const quantity = /^[numk]?$/.test(suffix) ? parseQuantity(number + suffix) : undefined;
  if (quantity === undefined) throw new InputError(`It must be ${example}.`);
  const millis = Number(millisOf(quantity));
  if (millis === 0 && !mayBeZero) throw new InputError(`It cannot be zero: write ${example}.`);
  if (millis > MAX_MILLIS) throw new InputError('That is more CPU than any machine has. Check the unit.');
  return millis;
}
