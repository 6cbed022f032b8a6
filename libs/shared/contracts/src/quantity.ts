// Kubernetes' resource quantities, in whole numbers throughout. It needs no schema, so the CLI can use it at start-up.

export interface Quantity {
  /** Billionths of a byte or of a CPU. Anything finer is rounded away from zero. */
  nanos: bigint;
  /** The kind of suffix that it was written with, which its canonical form keeps. */
  format: 'binary' | 'decimal' | 'exponent';
}

const NANO = 10n ** 9n;
const MAX_BINARY_NANOS = (2n ** 63n - 1n) * NANO;
const MIB = 1024n * 1024n;
const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const GRAMMAR = /^([+-]?)(?=\.?\d)(\d{0,200})(?:\.(\d{0,200}))?(?:([KMGTPE]i)|[eE]([+-]?\d{1,3})|([numkMGTPE]?))$/;

function divideUp(dividend: bigint, divisor: bigint): bigint {
  return dividend / divisor + (dividend % divisor > 0n ? 1n : 0n);
}

/** Undefined if the text is not a quantity exactly as Kubernetes takes it. */
export function parseQuantity(text: string): Quantity | undefined {
  const match = GRAMMAR.exec(text);
  if (match === null) return undefined;
  const [, sign, whole = '', fraction = '', binary, exponent, decimal = ''] = match;
  const tens =
    (exponent === undefined ? 3 * DECIMAL_SUFFIXES.indexOf(decimal) : 9 + Number(exponent)) - fraction.length;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(binary ?? ''));
  let nanos = tens >= 0 ? digits * 10n ** BigInt(tens) : divideUp(digits, 10n ** BigInt(-tens));
  if (binary !== undefined && nanos > MAX_BINARY_NANOS) nanos = MAX_BINARY_NANOS;
  return {
    nanos: sign === '-' ? -nanos : nanos,
    format: binary !== undefined ? 'binary' : exponent !== undefined ? 'exponent' : 'decimal',
  };
}

/** The canonical form: no fraction, and the largest suffix that loses nothing. `1.5Gi` is `1536Mi`. */
export function formatQuantity({ nanos, format }: Quantity): string {
  if (nanos === 0n) return '0';
  const reduce = (start: bigint, base: bigint, most: number): [bigint, number] => {
    let [value, steps] = [start, 0];
    for (; steps < most && value % base === 0n; steps++) value /= base;
    return [value, steps];
  };
  if (format === 'binary' && nanos % NANO === 0n && (nanos < 0n ? -nanos : nanos) >= 1024n * NANO) {
    const [value, steps] = reduce(nanos / NANO, 1024n, BINARY_SUFFIXES.length - 1);
    return `${value}${BINARY_SUFFIXES[steps] ?? ''}`;
  }
  const [value, steps] = reduce(nanos, 1000n, format === 'exponent' ? Infinity : DECIMAL_SUFFIXES.length - 1);
  if (format !== 'exponent') return `${value}${DECIMAL_SUFFIXES[steps] ?? ''}`;
  return steps === 3 ? `${value}` : `${value}e${3 * steps - 9}`;
}

/** Thousandths, rounded up, as Kubernetes counts CPU. */
export function millisOf({ nanos }: Quantity): bigint {
  return divideUp(nanos, 1_000_000n);
}

/** Whole bytes, rounded up, in MiB. Dividing by a power of two loses nothing. */
export function mibOf({ nanos }: Quantity): number {
  return Number(divideUp(nanos, NANO)) / Number(MIB);
}

export function memoryQuantity(mib: number): string {
  return formatQuantity({ nanos: BigInt(Math.ceil(mib * Number(MIB))) * NANO, format: 'binary' });
}

export function cpuQuantity(millis: number): string {
  return formatQuantity({ nanos: BigInt(millis) * 1_000_000n, format: 'decimal' });
}
