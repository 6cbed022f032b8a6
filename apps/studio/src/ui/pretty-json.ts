const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g;

/** Indents valid JSON without parsing it, so that numbers of any size and the order of keys stay as they were written. */
export function prettyJson(json: string): string {
  let depth = 0;
  const newLine = (): string => `\n${'  '.repeat(depth)}`;
  return json.replace(TOKEN, (token) => {
    if (token === '{' || token === '[') return (depth++, token + newLine());
    if (token === '}' || token === ']') return (depth--, newLine() + token);
    if (token === ',') return token + newLine();
    if (token === ':') return ': ';
    return token.startsWith('"') ? token : token.replace(/\s/g, '');
  });
}

const PIECE = /("[^"\\]*(?:\\.[^"\\]*)*")(:?)|([\w.+-]+)|[^"\w.+-]+/g;

/** Cuts what `prettyJson` has written into keys, strings, other values, and the punctuation between them. */
export function piecesOf(json: string): { kind: 'key' | 'string' | 'literal' | undefined; text: string }[] {
  return Array.from(json.matchAll(PIECE), ([text, quoted, colon, literal]) => ({
    kind: colon ? 'key' : quoted ? 'string' : literal ? 'literal' : undefined,
    text,
  }));
}
