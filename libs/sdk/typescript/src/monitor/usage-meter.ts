import type { AttemptEnd } from '@berthage/contracts';
import type { Monitor, Reading } from './monitor.js';

export type Usage = Pick<
  AttemptEnd,
  'ownMemoryMib' | 'peakMemoryMib' | 'baseMemoryMib' | 'runsOnWorker' | 'cpuMs' | 'throttledMs'
>;

/** What the worker used while each attempt was on it. */
export class UsageMeter {
  private readonly open = new Map<object, { start: Reading; peakMemoryMib: number; runsOnWorker: number }>();
  private baseMemoryMib: number | undefined;

  constructor(private readonly monitor: Monitor) {}

  begin(attempts: readonly object[]): void {
    // The peak from before these attempts came is not theirs.
    const start = this.read();
    this.baseMemoryMib ??= start.latestMib;
    for (const attempt of attempts) this.open.set(attempt, { start, peakMemoryMib: start.latestMib, runsOnWorker: 0 });
    for (const seen of this.open.values()) seen.runsOnWorker = Math.max(seen.runsOnWorker, this.open.size);
  }

  usageOf(attempt: object): Usage {
    const now = this.read();
    const seen = this.open.get(attempt);
    if (seen === undefined) return {};
    return {
      peakMemoryMib: seen.peakMemoryMib,
      baseMemoryMib: this.baseMemoryMib,
      runsOnWorker: seen.runsOnWorker,
      cpuMs: Math.max(0, Math.round(now.cpuMs - seen.start.cpuMs)),
      throttledMs: Math.round(now.throttledMs - seen.start.throttledMs),
    };
  }

  end(attempt: object): void {
    this.open.delete(attempt);
  }

  private read(): Reading {
    const reading = this.monitor.takeReading();
    for (const seen of this.open.values()) seen.peakMemoryMib = Math.max(seen.peakMemoryMib, reading.peakMib);
    return reading;
  }
}
