import { AsyncResource } from 'node:async_hooks';
import { isError } from '../execution/error-record.js';
import { callSettings, isVersion6 } from './call-settings.js';
import { ChunkTimer, HEARTBEAT } from './chunk-timeouts.js';
import { storableHeaders } from './failures.js';
import { type CallOptions, type ModelStep, type Outcome, responseDefaults } from './model-step.js';
import { ErrorInStream, isTransient } from './retries.js';
import { originalParts, type Part, readParts, type RecordedPart } from './stream-parts.js';

export interface StreamResult {
  stream: ReadableStream<Part>;
  response?: { headers?: Record<string, string> };
}

interface Answer {
  parts: RecordedPart[];
  headers?: Record<string, string>;
}

/** A `doStream` whose content flows only when all of it is recorded, since nothing may act on words that a kill could take back. */
export async function durableStream(
  step: ModelStep,
  options: CallOptions,
  doStream: (options: CallOptions) => PromiseLike<StreamResult>,
): Promise<StreamResult> {
  const needsHeartbeat = isVersion6(options) && options.abortSignal !== undefined;
  const timer = new ChunkTimer(callSettings());
  let wasOpen = false;
  let onHeartbeat = (): void => undefined;
  const firstHeartbeat = new Promise<void>((resolve) => (onHeartbeat = resolve));
  let output: ReadableStreamDefaultController<Part> | undefined;
  // This is bound to the caller's context. Otherwise the AI SDK's pipeline would run as a part of the step.
  const beat = AsyncResource.bind(() => {
    if (output?.desiredSize) output.enqueue(HEARTBEAT);
    onHeartbeat();
  });

  const ask = async (abortSignal: AbortSignal, show: (part: Part) => void): Promise<Answer> => {
    const { stream, response } = await doStream({ ...options, abortSignal });
    wasOpen = true;
    timer.onOpen();
    const parts = await readParts(stream, abortSignal, (part) => {
      show(part);
      if (needsHeartbeat) beat();
      else timer.onPart(part);
    }).finally(() => timer.stop());
    const answer = { parts: withResponseMetadata(parts), headers: storableHeaders(response?.headers) };
    const failed = parts.find(({ type }) => type === 'error');
    if (failed) throw new ErrorInStream(failed.error, answer, response?.headers);
    return answer;
  };
  const outcome = step.run<Answer | RecordedPart[]>({ options, ask, timeout: timer.signal, wasOpen: () => wasOpen });

  const response: NonNullable<StreamResult['response']> = {};
  async function* recordedParts(): AsyncGenerator<Part> {
    const settled = await outcome;
    if (settled.answer === undefined) throw settled.error;
    const { parts, headers } = Array.isArray(settled.answer) ? { parts: settled.answer } : settled.answer;
    response.headers = headers;
    // The AI SDK draws ids as it sets up its pipeline. With a heartbeat it did so long ago, and otherwise it does so now.
    await new Promise((resolve) => process.nextTick(resolve));
    step.beforeHandling(parts, settled, options);
    for (const part of originalParts(parts)) {
      options.abortSignal?.throwIfAborted();
      yield part.type === 'error' && !isVersion6(options)
        ? { ...part, error: withoutFurtherRetries(part.error) }
        : part;
    }
  }

  await Promise.race([firstHeartbeat, outcome.then(throwIfUnopened)]);
  const source = recordedParts();
  const stream = new ReadableStream<Part>({
    start: (controller) => void (output = controller),
    async pull(controller) {
      const next = await source.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
  });
  if (needsHeartbeat) beat();
  return { stream, response };
}

function throwIfUnopened(outcome: Outcome<unknown>): void {
  if (outcome.answer === undefined && (!outcome.wasOpen || outcome.abort)) throw outcome.error;
}

/** Adds the id and the time that the provider left out, just before the answer's end. */
function withResponseMetadata(parts: RecordedPart[]): RecordedPart[] {
  const given = parts.filter(({ type }) => type === 'response-metadata');
  const id = given.findLast((part) => part.id !== undefined)?.id;
  const timestamp = given.findLast((part) => part.timestamp !== undefined)?.timestamp;
  const end = parts.findIndex(({ type }) => type === 'finish');
  if ((id !== undefined && timestamp !== undefined) || end === -1) return parts;
  const defaults = responseDefaults();
  return parts.toSpliced(end, 0, {
    type: 'response-metadata',
    id: id ?? defaults.id,
    timestamp: timestamp ?? defaults.timestamp,
  });
}

/** Marks an error as not retryable. The step has used up its retries, and `ai` 7 would make as many again. */
function withoutFurtherRetries(error: unknown): unknown {
  if (!isTransient(error)) return error;
  const outer = error as { error?: unknown };
  if (isError(error)) return Object.assign(error, { isRetryable: false });
  return {
    ...outer,
    isRetryable: false,
    ...(typeof outer.error === 'object' && { error: { ...outer.error, isRetryable: false } }),
  };
}
