/** JSON text that is passed on unparsed, so that key order, 64-bit numbers and lone surrogates survive. */
export class RawJson {
  constructor(readonly text: string) {}
}

/** Like `JSON.stringify`, with each `RawJson` spliced in as it is. */
export function stringifyJson(value: unknown): string {
  if (value instanceof RawJson) return value.text;
  if (Array.isArray(value)) return `[${value.map((item) => stringifyJson(item ?? null)).join(',')}]`;
  if (typeof value !== 'object' || value === null || value instanceof Date) return JSON.stringify(value);
  const fields: string[] = [];
  for (const [key, field] of Object.entries(value)) {
    if (field !== undefined) fields.push(`${JSON.stringify(key)}:${stringifyJson(field)}`);
  }
  return `{${fields.join(',')}}`;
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
