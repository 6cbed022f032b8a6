import type { AttemptEnd } from '@berthage/contracts';
import type { Monitor, Reading } from './monitor.js';

export type Usage = Pick<
  AttemptEnd,
  'ownMemoryMib' | 'peakMemoryMib' | 'baseMemoryMib' | 'runsOnWorker' | 'cpuMs' | 'throttledMs'
>;

/** What the worker used while each attempt was on it. */
export class UsageMeter {
  /** By the attempt's token. An execution as the key would be kept alive, as `ArraySet` explains. */
  private readonly open = new Map<string, { start: Reading; peakMemoryMib: number; runsOnWorker: number }>();
  private baseMemoryMib: number | undefined;

  constructor(private readonly monitor: Monitor) {}

  begin(tokens: readonly string[]): void {
    // The peak from before these attempts came is not theirs.
    const start = this.read();
    this.baseMemoryMib ??= start.latestMib;
    for (const token of tokens) this.open.set(token, { start, peakMemoryMib: start.latestMib, runsOnWorker: 0 });
    for (const seen of this.open.values()) seen.runsOnWorker = Math.max(seen.runsOnWorker, this.open.size);
  }

  usageOf(token: string): Usage {
    const now = this.read();
    const seen = this.open.get(token);
    if (seen === undefined) return {};
    return {
      peakMemoryMib: seen.peakMemoryMib,
      baseMemoryMib: this.baseMemoryMib,
      runsOnWorker: seen.runsOnWorker,
      cpuMs: Math.max(0, Math.round(now.cpuMs - seen.start.cpuMs)),
      throttledMs: Math.round(now.throttledMs - seen.start.throttledMs),
    };
  }

  end(token: string): void {
    this.open.delete(token);
  }

  private read(): Reading {
    const reading = this.monitor.takeReading();
    for (const seen of this.open.values()) seen.peakMemoryMib = Math.max(seen.peakMemoryMib, reading.peakMib);
    return reading;
  }
}
