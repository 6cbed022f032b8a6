/**
 * Shorter values are not masked. Masking "1" or "true" would garble every log, and the gaps would give the value away.
 */
const MIN_LENGTH = 6;
const MASK = '***';
/** The mark at the start or the end of a line that has been split. */
const CUT = '…';
/**
 * If a line ends with this many of a value's first characters, or begins with this many of its last, it is taken to
 * have been split inside the value, even without the mark.
 */
const SURELY_CUT_LENGTH = 16;

export type Mask = (line: string) => string;

/** The texts to hide, by their first and by their last few characters. */
interface NeedleIndex {
  byHead: ReadonlyMap<string, string[]>;
  byTail: ReadonlyMap<string, string[]>;
  longest: number;
}

/** Hides the values in a line of a log: as they are, line by line, and as JSON, a URL, base64, a shell and Python spell them. */
export function maskOf(values: readonly string[]): Mask {
  const needles = [...new Set(values.filter(isLongEnough).flatMap(spellingsOf).filter(isLongEnough))];
  const index = {
    byHead: groupBy(needles, (needle) => needle.slice(0, MIN_LENGTH)),
    byTail: groupBy(needles, (needle) => needle.slice(-MIN_LENGTH)),
    longest: needles.reduce((longest, { length }) => Math.max(longest, length), 0),
  };
  return needles.length === 0 ? (line) => line : (line) => hide(line, index);
}

function groupBy(needles: readonly string[], keyOf: (needle: string) => string): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const needle of needles)
    if (groups.get(keyOf(needle))?.push(needle) === undefined) groups.set(keyOf(needle), [needle]);
  return groups;
}

function hide(line: string, { byHead, byTail, longest }: NeedleIndex): string {
  const [start, leastRest] = line.startsWith(CUT) ? [1, MIN_LENGTH] : [0, SURELY_CUT_LENGTH];
  const [end, leastCut] = line.endsWith(CUT) ? [line.length - 1, MIN_LENGTH] : [line.length, SURELY_CUT_LENGTH];
  // A tenant chooses both the values and the lines, and must not be able to hold up the controller with them.
  let budget = 16_384 + 64 * line.length;
  let shownFrom = 0;
  for (let at = start + leastRest; at <= Math.min(end, longest); at++) {
    for (const needle of byTail.get(line.slice(at - MIN_LENGTH, at)) ?? []) {
      if ((budget -= 16 + Math.min(needle.length, at)) < 0) return MASK;
      if (needle.endsWith(line.slice(start, at))) shownFrom = at;
    }
  }
  let masked = shownFrom === 0 ? '' : line.slice(0, start) + MASK;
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
    ...value.split(/[\r\n]/).map((line) => line.trim()),
    JSON.stringify(value).slice(1, -1),
    encodeURIComponent(value),
    new URLSearchParams({ '': value }).toString().slice(1),
    ...base64Spellings(value),
    ...commandSpellings(value),
  ];
}

/** What becomes of a value with quotes or spaces on its way into a command line. */
function commandSpellings(value: string): string[] {
  const words = (text: string): string => text.trim().split(/\s+/).join(' ');
  return [
    // A shell splits what is not quoted into words, and takes quotes and backslashes out of a script's text.
    words(value),
    words(value.replace(/['"]/g, '')),
    words(value.replace(/['"\\]/g, '')),
    // These are the usual ways to quote it for a shell: in single quotes, in double quotes, and with backslashes.
    value.replaceAll("'", `'\\''`),
    value.replaceAll("'", `'"'"'`),
    value.replace(/["$`\\]/g, '\\$&'),
    value.replace(/[^\w@%+=:,./-]/g, '\\$&'),
    // Python's repr and Node's inspect write it like JSON, but in single quotes.
    JSON.stringify(value).slice(1, -1).replaceAll('\\"', '"').replaceAll("'", "\\'"),
  ];
}

/** Inside a longer text, such as "user:password", a value can begin at any of three places in a group of base64. */
function base64Spellings(value: string): string[] {
  return [0, 1, 2].map((shift) => {
    const bytes = Buffer.concat([Buffer.alloc(shift), Buffer.from(value)]);
    return bytes.toString('base64').slice(Math.ceil((shift * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}
