import { setTimeout as pause } from 'node:timers/promises';
import type { Warn } from './engine';

const RECONNECT_MS = 1000;
/** A connection can die without a word, so none is listened to for longer. */
export const WATCH_MS = 60_000;

/**
 * Runs `session` again whenever it ends. Resolves when the first has called `synced`, and rejects if that one fails
 * before, so that a wrong address or missing rights stop the boot.
 */
export function keepWatching(
  session: (synced: () => void, signal: AbortSignal) => Promise<void>,
  closed: AbortSignal,
  warn: Warn,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const state = { hasSynced: false, hasWarned: false };
    const synced = (): void => {
      Object.assign(state, { hasSynced: true, hasWarned: false });
      resolve();
    };
    const failed = (error: Error): void => {
      if (!state.hasSynced) throw error;
      if (!state.hasWarned && !closed.aborted)
        warn('The watch on workers broke, and is being opened again', { reason: error.message });
      state.hasWarned = true;
    };
    (async () => {
      while (!closed.aborted) {
        const nextAt = Date.now() + RECONNECT_MS;
        await withDeadline(closed, WATCH_MS, (signal) => session(synced, signal)).catch(failed);
        await pause(Math.max(0, nextAt - Date.now()), undefined, { ref: false });
      }
    })().catch(reject);
  });
}

/** Node 20 leaks the signals that `AbortSignal.any` joins to a long-lived one. */
export async function withDeadline<Result>(
  outer: AbortSignal,
  ms: number,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const inner = new AbortController();
  const abort = (): void => inner.abort();
  const timer = setTimeout(abort, outer.aborted ? 0 : ms).unref();
  outer.addEventListener('abort', abort);
  try {
    return await work(inner.signal);
  } finally {
    clearTimeout(timer);
    outer.removeEventListener('abort', abort);
    abort();
  }
}
