import { formatBytes, nestingDepth, type Registered } from '@berthage/contracts';
import { describe } from './error-record.js';
import { reviveTagged, TAG, Tagger } from './tagged-json.js';

export type Limits = Pick<
  Registered,
  'maxPayloadBytes' | 'maxPayloadDepth' | 'features' | 'cancelGraceMs' | 'maxLiveOutputBytes'
>;

export interface Encoded {
  /** Undefined if the value is undefined. */
  json: string | undefined;
  /** Says what was lost in encoding the value. */
  warning?: string;
  /** Whether the JSON holds tagged objects, and so differs from what `JSON.stringify` gives. */
  isTagged?: boolean;
  /** Whether an object was replaced by what its `toJSON` returned. */
  usedToJson?: boolean;
}

/**
 * Encodes a step's result or a tool's input, for `decodeValue` to give back. `what` names the value, such as "The
 * result of plan".
 */
export function encodeValue(what: string, value: unknown, limits: Limits): Encoded {
  if (needsNoTag(value)) return { json: encode(what, value, limits) };
  const tagger = new Tagger(limits.maxPayloadDepth);
  let tagged: unknown;
  try {
    tagged = tagger.tag(value);
    const json = encode(what, tagged, limits);
    return {
      json,
      warning: warningOf(what, tagger.lostTypes),
      isTagged: tagger.taggedTypes.size > 0,
      usedToJson: tagger.usedToJson,
    };
  } catch (error) {
    // A Map that is too large or holds a cycle is still `{}` in plain JSON, and a run that could do with that must not fail.
    try {
      const json = encode(what, value, limits);
      const types = [...tagger.taggedTypes].join(', ');
      return { json, warning: `${what} was stored as plain JSON, without its ${types}. ${describe(error).message}` };
    } catch (plainError) {
      // Plain JSON makes bytes several times larger, so its error would give a misleading size.
      throw tagged === undefined ? plainError : error;
    }
  }
}

export function decodeValue(json: string | null | undefined): unknown {
  return json?.includes(`"${TAG}"`) ? JSON.parse(json, reviveTagged) : decode(json);
}

/** A run's output is read by programs that know no tags, so it is plain JSON. */
export function encodeOutput(value: unknown, limits: Limits): Encoded {
  const what = 'The output of the run';
  const json = encode(what, value, limits);
  if (needsNoTag(value)) return { json };
  const tagger = new Tagger(limits.maxPayloadDepth);
  try {
    tagger.tag(value);
  } catch {
    // A cycle inside a Map ends the search. The Map itself has been noted by then.
  }
  const lost = [...tagger.taggedTypes, ...tagger.emptyTypes].filter(
    (type) => !/^(Buffer|Object|Number|\w+Array)$/.test(type),
  );
  if (lost.length === 0) return { json };
  const advice = 'Convert that to plain data before you return it.';
  return { json, warning: `${what} is plain JSON, which cannot hold its ${lost.join(', ')}. ${advice}` };
}

/** Encodes a value as plain JSON, and throws if that passes the limits. Undefined stays undefined. */
export function encode(what: string, value: unknown, { maxPayloadBytes, maxPayloadDepth }: Limits): string | undefined {
  let json;
  try {
    json = JSON.stringify(value) as string | undefined;
  } catch (error) {
    // eslint-disable-next-line preserve-caught-error -- The message already says all that the cause would.
    throw new TypeError(`${what} cannot be stored as JSON: ${describe(error).message.split('\n')[0] ?? ''}`);
  }
  if (json === undefined) return undefined;
  const bytes = Buffer.byteLength(json);
  if (bytes > maxPayloadBytes)
    throw new RangeError(
      `${what} is ${formatBytes(bytes)}, which is above the limit of ${formatBytes(maxPayloadBytes)}.`,
    );
  if (json.length > 2 * maxPayloadDepth && nestingDepth(json) > maxPayloadDepth) {
    throw new RangeError(`${what} is nested deeper than the limit of ${maxPayloadDepth}.`);
  }
  return json;
}

export function decode(json: string | null | undefined): unknown {
  return json === null || json === undefined ? undefined : JSON.parse(json);
}

function needsNoTag(value: unknown): boolean {
  return value === undefined || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value);
}

function warningOf(what: string, lostTypes: ReadonlySet<string>): string | undefined {
  if (lostTypes.size === 0) return undefined;
  return `${what} holds what cannot be stored: ${[...lostTypes].join(', ')}. That was kept as JSON.stringify writes it. Convert it to plain data first.`;
}
