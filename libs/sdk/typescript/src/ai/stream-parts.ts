import { markErrorClass, storableError } from './failures.js';

export interface Part {
  type: string;
  id?: string;
  delta?: string;
  text?: string;
  error?: unknown;
  timestamp?: Date;
  toolCallId?: string;
  providerMetadata?: unknown;
}

/** Neighbouring deltas are joined, to keep the journal small. `lengths` says where to cut them apart again. */
export interface RecordedPart extends Part {
  lengths?: number[];
}

/** Reads to the end, or until `signal` is aborted, whether or not the provider heeds that. */
export async function readParts(
  stream: ReadableStream<Part>,
  signal: AbortSignal,
  onPart: (part: Part) => void,
): Promise<RecordedPart[]> {
  const parts: RecordedPart[] = [];
  for await (const part of stream.pipeThrough(new TransformStream<Part, Part>(), { signal })) {
    onPart(part);
    const last = parts.at(-1);
    const continues = last?.type === part.type && last.id === part.id && part.providerMetadata === undefined;
    if (continues && last.delta !== undefined && part.delta !== undefined) {
      (last.lengths ??= [last.delta.length]).push(part.delta.length);
      last.delta += part.delta;
    } else parts.push(part.type === 'error' ? { ...part, error: storableError(part.error) } : { ...part });
  }
  return parts;
}

/** The parts as the provider sent them. */
export function* originalParts(parts: RecordedPart[]): Generator<Part> {
  for (const { lengths, ...part } of parts) {
    if (lengths === undefined) {
      yield part.type === 'error' ? { ...part, error: markErrorClass(part.error) } : part;
      continue;
    }
    const { providerMetadata, ...later } = part;
    let end = 0;
    for (const [index, length] of lengths.entries())
      yield { ...(index === 0 ? part : later), delta: part.delta?.slice(end, (end += length)) };
  }
}
