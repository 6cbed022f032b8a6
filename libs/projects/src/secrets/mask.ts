/** Masking "1" or "true" would garble every log, and show the value by what is missing. */
const MIN_LENGTH = 6;
const MASK = '***';
/** What a line that was too long ends with. */
const CUT = '…';

export type Mask = (line: string) => string;

/** Hides the values in a line of a log: as they are, line by line, and as JSON, a URL and base64 spell them. */
export function maskOf(values: readonly string[]): Mask {
  const spellings = values
    .filter((value) => value.length >= MIN_LENGTH)
    .flatMap((value) => [
      ...value.split(/\r?\n/).map((line) => line.trim()),
      JSON.stringify(value).slice(1, -1),
      encodeURIComponent(value),
      ...base64Spellings(value),
    ]);
  const needles = [...new Set(spellings)].filter((needle) => needle.length >= MIN_LENGTH);

  return (line) => {
    // Places are marked first, so that a value which overlaps another is hidden whole.
    let hidden: Uint8Array | undefined;
    for (const needle of needles) {
      for (let at = line.indexOf(needle); at !== -1; at = line.indexOf(needle, at + needle.length))
        (hidden ??= new Uint8Array(line.length)).fill(1, at, at + needle.length);
      const start = line.endsWith(CUT) ? startOfCutValue(line.slice(0, -1), needle) : -1;
      if (start !== -1) (hidden ??= new Uint8Array(line.length)).fill(1, start, -1);
    }
    const marks = hidden;
    if (marks === undefined) return line;
    return line
      .split('')
      .map((unit, at) => (marks[at] ? (marks[at - 1] ? '' : MASK) : unit))
      .join('');
  };
}

/** Inside a longer text, such as "user:password", a value can begin at any of three places in a group of base64. */
function base64Spellings(value: string): string[] {
  return [0, 1, 2].map((shift) => {
    const bytes = Buffer.concat([Buffer.alloc(shift), Buffer.from(value)]);
    return bytes.toString('base64').slice(Math.ceil((shift * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}

function startOfCutValue(text: string, needle: string): number {
  const head = needle.slice(0, MIN_LENGTH);
  let at = text.indexOf(head, Math.max(0, text.length - needle.length));
  while (at !== -1 && !needle.startsWith(text.slice(at))) at = text.indexOf(head, at + 1);
  return at;
}
