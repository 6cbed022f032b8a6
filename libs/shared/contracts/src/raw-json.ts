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

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const opens = (char: number): boolean => char === 0x5b || char === 0x7b;
const closes = (char: number): boolean => char === 0x5d || char === 0x7d;

function endOfString(json: string, start: number): number {
  for (let quote = json.indexOf('"', start + 1); quote !== -1; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json[quote - 1 - backslashes] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return json.length;
}

export interface JsonShape {
  depth: number;
  /** How many values it holds, with an empty array or object counted twice. */
  values: number;
  /** The key of the top-level member that the measuring ended in, if that is a plain word. */
  lastKey: string | undefined;
}

/** Takes any text, valid or not, and builds nothing. It stops as soon as the text is nested deeper than `maxDepth`. */
export function measureJson(json: string, maxDepth = Infinity): JsonShape {
  let [depth, deepest, values, stringAt, keyAt] = [0, 0, 1, -1, -1];
  for (let at = 0; at < json.length && deepest <= maxDepth; at++) {
    const char = json.charCodeAt(at);
    if (char === QUOTE) at = endOfString(json, (stringAt = at)) - 1;
    else if (char === COMMA) values++;
    else if (char === COLON && depth === 1) keyAt = stringAt;
    else if (closes(char)) depth--;
    else if (opens(char)) {
      values++;
      deepest = Math.max(deepest, ++depth);
    }
  }
  const lastKey = keyAt < 0 ? undefined : /^"(\w+)"/.exec(json.slice(keyAt, keyAt + 100))?.[1];
  return { depth: deepest, values, lastKey };
}

export function nestingDepth(json: string): number {
  return measureJson(json).depth;
}

/** The text of each member of a valid JSON object or array, with its key (or index). */
export function rawMembers(json: string): Map<string | number, string> {
  const members = new Map<string | number, string>();
  let [depth, valueStart, stringStart] = [0, 0, 0];
  let key: string | undefined;
  for (let at = 0; at < json.length; at++) {
    const char = json.charCodeAt(at);
    if (char === QUOTE) at = endOfString(json, (stringStart = at)) - 1;
    else if (opens(char)) {
      if (depth++ === 0) valueStart = at + 1;
    } else if (depth === 1 && char === COLON) {
      key = JSON.parse(json.slice(stringStart, at)) as string;
      valueStart = at + 1;
    } else if (depth === 1 && (char === COMMA || closes(char))) {
      const text = json.slice(valueStart, at).trim();
      if (text !== '') members.set(key ?? members.size, text);
      valueStart = at + 1;
    }
    if (closes(char)) depth--;
  }
  return members;
}
