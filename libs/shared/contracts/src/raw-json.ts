let splicing: { mark: string; texts: string[] } | undefined;

/** JSON text that is passed on unparsed, so that key order, 64-bit numbers and lone surrogates survive. */
export class RawJson {
  constructor(readonly text: string) {}

  toJSON(): unknown {
    splicing?.texts.push(this.text);
    return splicing ? splicing.mark : JSON.parse(this.text);
  }
}

/** Like `JSON.stringify`, with each `RawJson` spliced in as it is. */
export function stringifyJson(value: unknown): string {
  return splice(value, '\0raw');
}

function splice(value: unknown, mark: string): string {
  const texts: string[] = [];
  splicing = { mark, texts };
  let json: string;
  try {
    json = JSON.stringify(value);
  } finally {
    splicing = undefined;
  }
  if (texts.length === 0) return json;
  const pieces = json.split(JSON.stringify(mark));
  // A text of the user's looks like the mark, so another is tried.
  if (pieces.length > texts.length + 1) return splice(value, `\0${Math.random()}`);
  return pieces.reduce((whole, piece, at) => whole + (texts[at - 1] ?? '') + piece);
}

/** Visits the punctuation of valid JSON text, and each string as a whole. */
function scan(json: string, visit: (char: string, start: number, end: number) => void): void {
  const next = /["{}[\],:]/g;
  for (let match = next.exec(json); match !== null; match = next.exec(json)) {
    if (match[0] === '"') next.lastIndex = endOfString(json, match.index);
    visit(match[0], match.index, next.lastIndex);
  }
}

function endOfString(json: string, start: number): number {
  for (let quote = json.indexOf('"', start + 1); quote !== -1; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json[quote - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return json.length;
}

export function nestingDepth(json: string): number {
  let depth = 0;
  let deepest = 0;
  scan(json, (char) => {
    if (char === '{' || char === '[') deepest = Math.max(deepest, ++depth);
    else if (char === '}' || char === ']') depth--;
  });
  return deepest;
}

/** The text of each member of a valid JSON object or array, with its key (or index). */
export function rawMembers(json: string): Map<string | number, string> {
  const members = new Map<string | number, string>();
  let depth = 0;
  let valueStart = 0;
  let lastString = '';
  let key: string | undefined;
  scan(json, (char, start, end) => {
    if (char === '{' || char === '[') {
      if (depth++ === 0) valueStart = end;
      return;
    }
    if (depth === 1 && char === '"') lastString = json.slice(start, end);
    else if (depth === 1 && char === ':') [key, valueStart] = [JSON.parse(lastString) as string, end];
    else if (depth === 1) {
      const text = json.slice(valueStart, start).trim();
      if (text !== '') members.set(key ?? members.size, text);
      valueStart = end;
    }
    if (char === '}' || char === ']') depth--;
  });
  return members;
}
