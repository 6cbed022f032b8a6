/** Masking "1" or "true" would garble every log, and show the value by what is missing. */
const MIN_LENGTH = 6;
const MASK = '***';
/** What a line that was too long ends with. */
const CUT = '…';
/** A line that ends in this much of a value's start was cut there, whether it says so or not. */
const SURELY_CUT_LENGTH = 16;

export type Mask = (line: string) => string;

/** Hides the values in a line of a log: as they are, line by line, and as JSON, a URL and base64 spell them. */
export function maskOf(values: readonly string[]): Mask {
  const byHead = new Map<string, string[]>();
  for (const needle of new Set(values.filter(isLongEnough).flatMap(spellingsOf).filter(isLongEnough))) {
    const head = needle.slice(0, MIN_LENGTH);
    if (byHead.get(head)?.push(needle) === undefined) byHead.set(head, [needle]);
  }
  return byHead.size === 0 ? (line) => line : (line) => hide(line, byHead);
}

function hide(line: string, byHead: ReadonlyMap<string, string[]>): string {
  const [end, leastCut] = line.endsWith(CUT) ? [line.length - 1, MIN_LENGTH] : [line.length, SURELY_CUT_LENGTH];
  // A tenant chooses both the values and the lines, and must not be able to hold up the controller with them.
  let budget = 16_384 + 64 * line.length;
  let masked = '';
  let shownFrom = 0;
  for (let at = 0; at + MIN_LENGTH <= end; at++) {
    for (const needle of byHead.get(line.slice(at, at + MIN_LENGTH)) ?? []) {
      const length = Math.min(needle.length, end - at);
      if ((budget -= 16 + length) < 0) return MASK;
      const isCutHere = length < needle.length && length >= leastCut && needle.startsWith(line.slice(at, end));
      if (!isCutHere && !line.startsWith(needle, at)) continue;
      // Values that overlap or touch share one mask.
      if (at > shownFrom || masked === '') masked += line.slice(shownFrom, at) + MASK;
      shownFrom = Math.max(shownFrom, at + length);
    }
  }
  return masked + line.slice(shownFrom);
}

function isLongEnough(text: string): boolean {
  return text.length >= MIN_LENGTH;
}

function spellingsOf(value: string): string[] {
  return [
    ...value.split(/\r?\n/).map((line) => line.trim()),
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    new URLSearchParams({ '': value }).toString().slice(1),
    ...base64Spellings(value),
  ];
}

/** Inside a longer text, such as "user:password", a value can begin at any of three places in a group of base64. */
function base64Spellings(value: string): string[] {
  return [0, 1, 2].map((shift) => {
    const bytes = Buffer.concat([Buffer.alloc(shift), Buffer.from(value)]);
    return bytes.toString('base64').slice(Math.ceil((shift * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}
