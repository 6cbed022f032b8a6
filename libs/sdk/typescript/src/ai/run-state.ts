import type { Context } from '../definitions.js';
import { RunSignals } from './aborts.js';
import { seedRandom } from './repeatable-random.js';

const signalsByRun = new WeakMap<Context, RunSignals>();

/** Gives what the models and tools of one run share. The first call also makes the AI SDK's ids repeatable. */
export function joinRun(ctx: Context): RunSignals {
  let signals = signalsByRun.get(ctx);
  if (signals === undefined) {
    signalsByRun.set(ctx, (signals = new RunSignals()));
    seedRandom(ctx.runId);
  }
  return signals;
}
