// Runs share the worker's standard output and error. Marks in the text tell the server whose each line is.
import { StringDecoder } from 'node:string_decoder';
import { type Owner, ownership } from '../execution/ownership.js';
import { type Author, LineMarker } from './line-marker.js';

type Write = (chunk: unknown, encoding?: unknown, done?: unknown) => boolean;

const markedStreams: { marker: LineMarker; write: Write }[] = [];

/**
 * Does nothing unless BERTHAGE_LOG_KEY is set. Only a server that reads the worker's output, and takes the marks out
 * again, sets it.
 */
export function markOutput(): void {
  const key = process.env.BERTHAGE_LOG_KEY;
  if (!key || markedStreams.length > 0) return;
  for (const stream of [process.stdout, process.stderr]) {
    const marked = { marker: new LineMarker(key), write: stream.write.bind(stream) as Write };
    markedStreams.push(marked);
    stream.write = markingWrite(marked.marker, marked.write);
  }
}

/** Writes the lines that an attempt has left unfinished. */
export function finishLinesOf(runId: string): void {
  for (const { marker, write } of markedStreams) {
    const text = marker.finish(runId);
    if (text !== '') write(text);
  }
}

function markingWrite(marker: LineMarker, write: Write): Write {
  // A buffer may end in the middle of a character, where no mark can go.
  const decoders = new WeakMap<object, StringDecoder>();
  const decode = (owner: Owner | undefined, bytes: Uint8Array): string => {
    const writer = owner?.step ?? owner?.execution ?? marker;
    const decoder = decoders.get(writer) ?? new StringDecoder();
    decoders.set(writer, decoder);
    return decoder.write(bytes);
  };

  return (chunk, encoding, done) => {
    if (typeof chunk !== 'string' && !(chunk instanceof Uint8Array)) return write(chunk, encoding, done);
    const owner = ownership.getStore();
    const data =
      typeof chunk === 'string' && typeof encoding === 'string'
        ? Buffer.from(chunk, encoding as BufferEncoding)
        : chunk;
    const text = typeof data === 'string' ? data : decode(owner, data);
    const converted = text && marker.convert(owner && authorOf(owner), text);
    return write(converted, 'utf8', typeof encoding === 'function' ? encoding : done);
  };
}

function authorOf({ execution, step }: Owner): Author {
  const { runId } = execution.attempt;
  return {
    runId,
    label: step ? `${runId}:${step.header.index}` : runId,
    isOver: () => execution.hasEnded || (step?.isSettled ?? false),
  };
}
