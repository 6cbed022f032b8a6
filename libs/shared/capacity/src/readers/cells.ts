import { memorySuffix, mibOf, parseQuantity } from '@berthage/contracts';
import { MIB } from './pasted';

export type DecimalMark = '.' | ',';

/** A number as a spreadsheet writes it, with the unit that follows it. */
export interface Amount {
  /** `1,234` can be read in two ways. For such a number, this is the value with the mark as a decimal mark. */
  value: number;
  unit: string;
  /** Set if the number can be read in only one way, which shows the file's decimal mark. */
  proves?: DecimalMark;
  /** Set to the mark if it could be a decimal mark or a separator of thousands. */
  doubtful?: DecimalMark;
}

const AMOUNT = /^\+?([\d.,][\d.,'’\s]{0,40}?)(e[+-]?\d{1,3})?\s*([a-z]{0,5})$/i;
const other = (mark: DecimalMark): DecimalMark => (mark === '.' ? ',' : '.');

export function parseAmount(cell: string): Amount | undefined {
  if (/^\d+$/.test(cell)) return { value: Number(cell), unit: '' };
  const [, digits, exponent = '', unit = ''] = AMOUNT.exec(cell) ?? [];
  if (digits === undefined || !/\d/.test(digits)) return undefined;
  const valueOf = (whole: string, fraction = ''): number =>
    Number(`${whole.replace(/\D/g, '')}.${fraction}${exponent}`);

  const [, whole = '', last, fraction] = /^(.*)([.,])(\d*)$/.exec(digits) ?? [];
  const mark = last as DecimalMark | undefined;
  if (mark === undefined) return isWhole(digits) ? { value: valueOf(digits), unit } : undefined;
  if (whole.includes(mark)) return isWhole(digits) ? { value: valueOf(digits), unit, proves: other(mark) } : undefined;
  if (!isWhole(whole)) return undefined;
  const isDoubtful = exponent === '' && /^[1-9]\d{0,2}[.,]\d{3}$/.test(digits);
  return { value: valueOf(whole, fraction), unit, ...(isDoubtful ? { doubtful: mark } : { proves: mark }) };
}

/** Whether this is a whole number. Its digits may be in groups of three, or of two and then three as in India. */
function isWhole(digits: string): boolean {
  return /^(\d*|\d{1,3}([.,'’\s])(\d{2,3}\2)*\d{3})$/.test(digits);
}

/** How many MiB one of this unit is. Undefined if it is no unit of memory. */
export function mibPer(unit: string): number | undefined {
  const spelled = /^(ki|me|gi)(?:lo|ga|bi)bytes?$/i.exec(unit)?.[1];
  // French spreadsheets count in octets.
  const suffix = memorySuffix(spelled ? `${spelled.charAt(0)}B` : unit.replace(/^([KMG]i?)o$/, '$1B'));
  const quantity = suffix === undefined ? undefined : parseQuantity(`1${suffix}`);
  return quantity && mibOf(quantity);
}

export function wordsOf(heading: string): string[] {
  return heading
    .replace(/([KMG])iB/g, '$1ib')
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .split(/[^\p{L}\d]+/u)
    .filter(Boolean);
}

/**
 * Finds the unit in a heading such as `peak_mib`, `peakMemoryMiB` or `Peak (GB)`. A single letter counts only in
 * brackets.
 */
export function unitInHeading(heading: string): number | undefined {
  if (/[([]B[)\]]/.test(heading)) return 1 / MIB;
  return wordsOf(heading)
    .filter((word) => word.length > 1 && !/^[pt]/i.test(word))
    .map(mibPer)
    .findLast((mib) => mib !== undefined);
}
