import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { MemoryReport } from '@berthage/contracts';
import { MIB } from '../monitor/shared.js';
import { addTo } from './account.js';
import { originOf } from './source-maps.js';
import type { Allocation, Stack } from './stacks.js';

export type Site = MemoryReport['sites'][number];
export type Place = Omit<Site, 'memoryMib'>;

const MAX_SITES = 10;
const ANONYMOUS = '(anonymous)';
/** A callback this near to the line that it is called from is taken to be written there. */
const NEAR_LINES = 20;
const AGENT_FOLDER = process.cwd();
const places = new WeakMap<Stack, Place | undefined>();

/** The functions that hold the most, each with the line at which it allocated the most. */
export function topSites(allocations: readonly Allocation[]): Site[] {
  const functions = new Map<string, { place: Place; bytes: number; lines: Map<number | null, number> }>();
  for (const { stack, bytes } of allocations) {
    const place = placeOf(stack);
    if (place === undefined) continue;
    const key = `${place.file}\n${place.function}\n${place.function === ANONYMOUS ? place.line : ''}`;
    const found = functions.get(key) ?? { place, bytes: 0, lines: new Map<number | null, number>() };
    found.bytes += bytes;
    addTo(found.lines, place.line, bytes);
    functions.set(key, found);
  }
  return [...functions.values()]
    .filter(({ bytes }) => bytes >= MIB)
    .sort((a, b) => b.bytes - a.bytes)
    .slice(0, MAX_SITES)
    .map(({ place, bytes, lines }) => ({
      ...place,
      line: [...lines].reduce((most, other) => (other[1] > most[1] ? other : most))[0],
      memoryMib: Math.round(bytes / MIB),
    }));
}

export function placeOf(stack: Stack): Place | undefined {
  if (!places.has(stack)) places.set(stack, findPlace(stack));
  return places.get(stack);
}

/**
 * Picks the innermost function of the agent's own code. A package's function is picked only if the stack has none of
 * the agent's.
 */
function findPlace(stack: Stack): Place | undefined {
  const isInPackage = ({ url }: { url: string | URL }): boolean =>
    String(url).replaceAll('\\', '/').includes('/node_modules/');
  // A bundle's map tells which of its parts came from packages.
  const own = stack
    .filter((frame) => !isInPackage(frame))
    .map((frame) => ({ ...originOf(frame), start: frame.functionStart }))
    .filter((origin) => !isInPackage(origin));
  const [first, caller] = own;
  const origin = first ?? (stack[0] && originOf(stack[0]));
  if (origin === undefined) return undefined;
  // A callback, as of `map`, goes by the name of the function that it is written in.
  const isInCaller = first && caller?.url.href === first.url.href && caller.start.line <= first.start.line;
  const name = origin.name || (isInCaller && Math.abs(first.line - caller.line) <= NEAR_LINES ? caller.name : '');
  return { function: fit(name || ANONYMOUS, 200), file: fit(fileOf(origin.url), 500), line: origin.line };
}

function fileOf(url: URL): string {
  try {
    return relative(AGENT_FOLDER, fileURLToPath(url));
  } catch {
    // A bundler may name its sources in a scheme of its own, as in webpack://agent/./src/logs.js.
    return url.pathname.split('/').filter(Boolean).join('/');
  }
}

const fit = (text: string, length: number): string => text.slice(-length).toWellFormed();
