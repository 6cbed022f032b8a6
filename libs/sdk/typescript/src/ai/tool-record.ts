import { ownership } from '../execution/ownership.js';
import { KeepingDates, TAG } from '../execution/tagged-json.js';
import type { Abort } from './aborts.js';
import { tryEncode } from './try-encode.js';

const ENVELOPE = 'ai-tool';
const MAX_PRELIMINARY_LENGTH = 256 * 1024;

/** All that the AI SDK learns from one call of a tool. */
export interface ToolRecord {
  output?: unknown;
  /** What a generator yielded before its output. */
  preliminary?: unknown[];
  /** What `toModelOutput` made of an output that the journal cannot give back whole. */
  modelOutput?: unknown;
  /** Why the tool's own signal was aborted, and why the one that the agent's loop looks at was. */
  abort?: Abort;
  loopAbort?: Abort;
}

/** The result for a tool's step. That is the output alone where there is nothing else, so that a person can read it. */
export async function toStepResult(
  name: string,
  { output, preliminary, ...aborts }: ToolRecord,
  toModelOutput: ((output: unknown) => unknown) | undefined,
): Promise<KeepingDates> {
  const modelOutput = toModelOutput && !isKeptWhole(output) ? await convert(output, toModelOutput) : undefined;
  const extras = { ...aborts, modelOutput, preliminary: newestThatFit(preliminary) };
  if (Object.values(extras).every((extra) => extra === undefined) && !isEnvelope(output))
    return new KeepingDates(output);

  const whole = { [TAG]: ENVELOPE, output, ...extras };
  if (tryEncode(whole)) return new KeepingDates(whole);
  if (modelOutput === undefined) return new KeepingDates({ ...whole, preliminary: undefined });
  const warning = `The result of ${name} is too large to store, or holds a cycle. Only what toModelOutput made of it was kept.`;
  ownership.getStore()?.execution.warn(warning);
  return new KeepingDates({ ...whole, preliminary: undefined, output: undefined });
}

export function fromStepResult(result: unknown): ToolRecord {
  return isEnvelope(result) ? (result as ToolRecord) : { output: result };
}

/**
 * Keeps the newest preliminary results that fit. A generator may yield its whole state on each change, which adds up to
 * far more than its output.
 */
export function newestThatFit(preliminary: unknown[] = []): unknown[] | undefined {
  let room = MAX_PRELIMINARY_LENGTH;
  const lastTooMany = preliminary.findLastIndex((one) => (room -= tryEncode([one])?.json?.length ?? Infinity) < 0);
  const kept = preliminary.slice(lastTooMany + 1);
  return kept.length > 0 ? kept : undefined;
}

function isEnvelope(value: unknown): boolean {
  return typeof value === 'object' && value !== null && Reflect.get(value, TAG) === ENVELOPE;
}

function isKeptWhole(output: unknown): boolean {
  const encoded = tryEncode(output);
  return encoded !== undefined && encoded.warning === undefined && !encoded.usedToJson;
}

/** The tool has taken effect, so an error here must not fail its call. The AI SDK meets it when it converts the output itself. */
async function convert(output: unknown, toModelOutput: (output: unknown) => unknown): Promise<unknown> {
  try {
    return await toModelOutput(output);
  } catch {
    return undefined;
  }
}
