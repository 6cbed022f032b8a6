import { readFileSync, statSync } from 'node:fs';
import { findSourceMap, SourceMap, type SourceMapPayload, type SourceMapping } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { Frame, Position } from './stacks.js';

/** Reading a map takes several times its size, at a moment when memory is short. */
const MAX_FILE_BYTES = 4 * 2 ** 20;
const MAX_MINIFIED_NAME = 3;
const LINK_PREFIX = '//# sourceMappingURL=';

interface Mapped {
  map: SourceMap;
  /** What the map's sources are relative to. */
  base: URL;
}

const maps = new Map<string, Mapped | undefined>();

/** Where a frame is in the code that its author wrote. The line counts from 1. */
export function originOf(frame: Frame): { name: string; url: URL; line: number } {
  const url = frame.url.startsWith('file:') ? new URL(frame.url) : pathToFileURL(frame.url);
  if (!maps.has(frame.url)) maps.set(frame.url, loadMap(frame.url, url));
  const mapped = maps.get(frame.url);
  const entry = mapped && entryAt(mapped.map, frame.at);
  if (mapped === undefined || entry?.originalSource === undefined || !URL.canParse(entry.originalSource, url.href))
    return { name: frame.name, url, line: frame.at.line + 1 };
  return {
    name: originalName(mapped.map, frame),
    url: new URL(entry.originalSource, mapped.base),
    line: (entry.originalLine ?? 0) + 1,
  };
}

/** Node has the map if a loader or `--enable-source-maps` asked for that. Otherwise the file may name one. */
function loadMap(name: string, url: URL): Mapped | undefined {
  try {
    // Node's lookup runs a regular expression, which an interrupt should not, so it is made only where it can succeed.
    const known = process.sourceMapsEnabled && findSourceMap(name);
    if (known) return { map: known, base: url };
    const code = readSmallFile(url);
    const linkAt = code.lastIndexOf(LINK_PREFIX);
    const link =
      linkAt === -1
        ? undefined
        : code
            .slice(linkAt + LINK_PREFIX.length)
            .split('\n', 1)[0]
            ?.trim();
    if (!link) return undefined;
    const isInline = link.startsWith('data:');
    const base = isInline ? url : new URL(link, url);
    const json = isInline ? Buffer.from(link.slice(link.indexOf(',')), 'base64').toString() : readSmallFile(base);
    const payload = { ...(JSON.parse(json) as SourceMapPayload), sourcesContent: [] };
    const { sourceRoot = '' } = payload as Partial<SourceMapPayload>;
    const folder = sourceRoot === '' || sourceRoot.endsWith('/') ? sourceRoot : `${sourceRoot}/`;
    return { map: new SourceMap(payload), base: new URL(folder, base) };
  } catch {
    // With a map that is missing or broken, the place in the built file is still of use.
    return undefined;
  }
}

function readSmallFile(url: URL): string {
  return statSync(url).size <= MAX_FILE_BYTES ? readFileSync(url, 'utf8') : '';
}

function entryAt(map: SourceMap, { line, column }: Position): Partial<SourceMapping> & { name?: string } {
  return map.findEntry(line, column);
}

/** A minified function's own name is in the map at the place of its short name, which is next to the function's start. */
function originalName(map: SourceMap, { name, functionStart: { line, column } }: Frame): string {
  if (name.length === 0 || name.length > MAX_MINIFIED_NAME) return name;
  const offsets = [-name.length, -`${name}=`.length, 'function '.length, 'async function '.length];
  for (const offset of offsets) {
    const entry = entryAt(map, { line, column: column + offset });
    if (entry.name && entry.generatedLine === line && entry.generatedColumn === column + offset) return entry.name;
  }
  return name;
}
