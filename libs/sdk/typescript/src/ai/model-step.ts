import { randomBytes } from 'node:crypto';
import type { Call, Context } from '../definitions.js';
import { ownership } from '../execution/ownership.js';
import { RetryLater } from '../execution/step.js';
import { KeepingDates } from '../execution/tagged-json.js';
import { type Abort, anySignal, repeatAbort, type RunSignals, watchAbort } from './aborts.js';
import { callSettings, isVersion6 } from './call-settings.js';
import { failureOf, markErrorClass, readFailure } from './failures.js';
import { readLegacyAnswer } from './legacy-answer.js';
import { seedRandom } from './repeatable-random.js';
import { ErrorInStream, retrying } from './retries.js';
import type { Part } from './stream-parts.js';

const DEFAULT_MAX_RETRIES = 2;

export interface CallOptions {
  abortSignal?: AbortSignal;
}

/** What is recorded beside an answer or an error. The 0.1.0 adapter recorded none of it. */
interface CallDetails {
  /** The seed of the ids that the AI SDK makes up as it handles the answer. */
  seed?: string;
  abort?: Abort;
  /** The provider had begun to stream. */
  wasOpen?: boolean;
}

/** An answer, or the error that came instead. A stream with an error in it has both. */
export type Outcome<Answer> = CallDetails & { answer?: Answer; error?: unknown };

export interface Request<Answer> {
  options: CallOptions;
  /** `show` is for each part of the answer, as soon as it is there. */
  ask: (abortSignal: AbortSignal, show: (part: Part) => void) => Promise<Answer>;
  /** A timeout that the adapter keeps for the AI SDK. */
  timeout?: AbortSignal;
  wasOpen?: () => boolean;
}

/** Makes the calls of one model as steps, and gives each outcome in the same form live and on a replay. */
export class ModelStep {
  constructor(
    private readonly ctx: Context,
    private readonly signals: RunSignals,
    private readonly name: string,
    private readonly maxRetries: number | undefined,
    private readonly emits: boolean,
  ) {}

  async run<Answer extends object>({ options, ask, timeout, wasOpen }: Request<Answer>): Promise<Outcome<Answer>> {
    const given = options.abortSignal;
    const settings = callSettings();
    const maxRetries = this.maxRetries ?? settings.maxRetries ?? DEFAULT_MAX_RETRIES;
    try {
      this.signals.throwIfRecordedAborted(given);
      const recorded: unknown = await this.ctx.step(this.name, async ({ signal, tryNumber, emit }) => {
        const abortSignal = anySignal(signal, given, timeout);
        const endWatch = watchAbort(timeout && given ? anySignal(given, timeout) : given);
        const seed = randomBytes(12).toString('base64url');
        const step = ownership.getStore()?.step;
        // A retry's delay is spent off the worker only if the caller gave no signal or timeout, since those could not
        // end it there.
        const longWaits = {
          earlierTries: tryNumber - 1,
          leaveFor: given ? undefined : step?.waitForNextTry.bind(step),
        };
        const askAfresh = (): Promise<Answer> => {
          step?.resetOutput();
          return ask(abortSignal, (part) => this.emits && emitTokens(part, emit));
        };
        try {
          const answer = await retrying(askAfresh, maxRetries, abortSignal, isVersion6(options), longWaits);
          return new KeepingDates({ ...answer, seed, abort: endWatch() });
        } catch (error) {
          const abort = endWatch();
          if (error instanceof RetryLater) throw error;
          // An answer with an error in it is a failed step, so that a retry of the run asks the model again.
          if (error instanceof ErrorInStream) throw failureOf(error.error, { seed, answer: error.answer as Answer });
          throw failureOf(error, { abort, wasOpen: wasOpen?.() || undefined });
        }
      });
      const { seed, abort, ...answer } = recorded as CallDetails;
      if (seed === undefined) return { answer: readLegacyAnswer(recorded) as Answer };
      this.signals.restore(given, abort);
      return { answer: answer as Answer, seed };
    } catch (failure) {
      const { thrown: error, details } = readFailure<CallDetails & { answer: Answer }>(failure);
      repeatAbort(given, details.abort);
      // The retries are over, and the AI SDK would begin its own for a retryable error that it knew as one of its classes.
      const { isRetryable, name } = (error ?? {}) as { isRetryable?: unknown; name?: unknown };
      if (isRetryable !== true || name === 'AI_RetryError' || settings.maxRetries === 0) markErrorClass(error);
      return { ...details, error };
    }
  }

  /** Call this just before the AI SDK gets the parts of an answer. */
  beforeHandling(parts: Part[], { seed }: CallDetails, { abortSignal }: CallOptions): void {
    if (seed !== undefined) seedRandom(seed);
    for (const { type, toolCallId } of parts)
      if (type === 'tool-call' && toolCallId !== undefined && abortSignal)
        this.signals.noteLoopSignal(toolCallId, abortSignal);
  }
}

/** The answer's text goes out as strings, and the model's reasoning as `{ reasoning }`. */
function emitTokens({ type, delta, text = delta }: Part, emit: Call['emit']): void {
  if (!text) return;
  try {
    if (type === 'text' || type === 'text-delta') emit(text);
    else if (type === 'reasoning' || type === 'reasoning-delta') emit({ reasoning: text });
  } catch {
    // A part that is too large to emit is too large to record as well, which is the error that the workflow gets.
  }
}

/**
 * An id and a time for a provider that leaves them out. They are recorded, since the AI SDK would make up others on
 * each replay.
 */
export function responseDefaults(): { id: string; timestamp: Date } {
  return { id: `aitxt-${randomBytes(12).toString('hex')}`, timestamp: new Date() };
}
