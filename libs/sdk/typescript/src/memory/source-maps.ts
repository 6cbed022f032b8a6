import { readFileSync, statSync } from 'node:fs';
import { findSourceMap, SourceMap, type SourceMapPayload, type SourceMapping } from 'node:module';
import { pathToFileURL } from 'node:url';
import type { Frame, Position } from './stacks.js';

/** Larger source maps are not read. Reading one takes several times its size, at a moment when memory is short. */
const MAX_FILE_BYTES = 4 * 2 ** 20;
const MAX_MINIFIED_NAME = 3;
const LINK_PREFIX = '//# sourceMappingURL=';

interface Mapped {
  map: SourceMap;
  /** What the map's sources are relative to. */
  base: URL;
}

const maps = new Map<string, Mapped | undefined>();
const askedOfNode = new Set<string>();
let mayAskNode = true;

/**
 * Runs `work` without Node's own lookup of source maps, which runs a regular expression, as an interrupt must not.
 * Meanwhile only the maps that a file names are found.
 */
export function withoutNodesLookup(work: () => void): void {
  mayAskNode = false;
  try {
    work();
  } finally {
    mayAskNode = true;
  }
}

/** Where a frame is in the code that its author wrote. The line counts from 1. */
export function originOf(frame: Frame): { name: string; url: URL; line: number } {
  const url = frame.url.startsWith('file:') ? new URL(frame.url) : pathToFileURL(frame.url);
  const mapped = mapOf(frame.url, url);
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
function mapOf(name: string, url: URL): Mapped | undefined {
  if (mayAskNode && !askedOfNode.has(name)) {
    askedOfNode.add(name);
    try {
      const known = findSourceMap(name);
      if (known) maps.set(name, { map: known, base: url });
    } catch {
      // Node parses the map only now, and it may be broken.
    }
  }
  if (!maps.has(name)) maps.set(name, loadMap(url));
  return maps.get(name);
}

function loadMap(url: URL): Mapped | undefined {
  try {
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
