import { describe } from '../execution/error-record.js';
import { ownership } from '../execution/ownership.js';

/** Why one of the AI SDK's signals was aborted, as the journal keeps it. */
export interface Abort {
  name: string;
  message: string;
  /** Whether the abort came from a timeout or from the run's own code. */
  isOwn: boolean;
}

/** Call this inside a step, and call the function that it returns when the step's work is over. */
export function watchAbort(signal: AbortSignal | undefined): () => Abort | undefined {
  const execution = ownership.getStore()?.execution;
  let isOwn = false;
  // A listener runs in the context of the code that aborts.
  const onAbort = (): void => void (isOwn = ownership.getStore()?.execution === execution);
  signal?.addEventListener('abort', onAbort);
  return () => {
    signal?.removeEventListener('abort', onAbort);
    if (!signal?.aborted) return undefined;
    const { name, message } = describe(signal.reason);
    return { name, message, isOwn: isOwn || name === 'TimeoutError' };
  };
}

export function anySignal(...signals: (AbortSignal | undefined)[]): AbortSignal {
  return AbortSignal.any(signals.filter((signal) => signal !== undefined));
}

/**
 * The AI SDK decides how to go on by looking at its signal, and on a replay the timer behind that has only just started.
 * Its controller is out of reach, so the signal itself is made to read as aborted. An abort from outside the run is not
 * repeated, because that signal may be one that all the runs of the process share.
 */
export function repeatAbort(signal: AbortSignal | undefined, abort: Abort | undefined): void {
  if (signal === undefined || signal.aborted || !abort?.isOwn) return;
  const reason = new DOMException(abort.message, abort.name);
  const throwIfAborted = (): never => {
    throw reason;
  };
  Object.defineProperties(signal, {
    aborted: { value: true },
    reason: { value: reason },
    throwIfAborted: { value: throwIfAborted },
  });
  signal.dispatchEvent(new Event('abort'));
}

/** What one run knows of the signals that its models and tools were given. */
export class RunSignals {
  private readonly recordedAborts = new WeakMap<AbortSignal, Abort>();
  private readonly byToolCall = new Map<string, AbortSignal>();

  /**
   * Aborts `signal` again on a replay, if the result was recorded after an abort. The agent's loop then ends at the
   * same place.
   */
  restore(signal: AbortSignal | undefined, abort: Abort | undefined): void {
    if (signal === undefined || abort === undefined) return;
    repeatAbort(signal, abort);
    this.recordedAborts.set(signal, abort);
  }

  throwIfRecordedAborted(signal: AbortSignal | undefined): void {
    const abort = signal && this.recordedAborts.get(signal);
    if (abort) throw new DOMException(abort.message, abort.name);
  }

  /** A tool with a timeout of its own gets another signal than the one that the loop looks at, which is the model's. */
  noteLoopSignal(toolCallId: string, signal: AbortSignal): void {
    this.byToolCall.set(toolCallId, signal);
  }

  takeLoopSignal(toolCallId: string): AbortSignal | undefined {
    const signal = this.byToolCall.get(toolCallId);
    this.byToolCall.delete(toolCallId);
    return signal;
  }
}
