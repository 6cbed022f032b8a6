import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Worker } from 'node:worker_threads';
import type { Directives, Registered } from '@berthage/contracts';
import type { Address } from '../connection.js';
import { type CpuTimes, cpuTimes, workingSetMib } from './cgroup.js';
import { IS_BUSY, LATEST_MIB, type MonitorMessage, type MonitorSetup, PEAK_MIB } from './shared.js';

const SAMPLE_AT_MOST_EVERY_MS = 20;

export interface Reading extends CpuTimes {
  latestMib: number;
  peakMib: number;
}

/** The main thread's side of the monitor thread. */
export class Monitor {
  private readonly cells = new Int32Array(new SharedArrayBuffer(3 * Int32Array.BYTES_PER_ELEMENT));
  private readonly thread: Worker;
  private sampledAt = 0;
  private cpu = cpuTimes();
  private collectedToMib = 0;

  constructor(
    address: Address,
    private readonly registered: Registered,
    onDirectives: (directives: Directives) => void,
    onFatal: (error: unknown) => void,
  ) {
    const workerData: MonitorSetup = { address, registered, cells: this.cells };
    // The path is that of the built file, which lies beside the SDK's own.
    this.thread = new Worker(new URL('./monitor.js', import.meta.url), {
      workerData,
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 2 },
    });
    this.thread.on('error', onFatal);
    this.thread.on('message', (message: MonitorMessage) =>
      'fatal' in message ? onFatal(new Error(message.fatal)) : onDirectives(message.directives),
    );
  }

  /** `peakMib` is the highest working set since this was last called. */
  takeReading(): Reading {
    if (Date.now() - this.sampledAt >= SAMPLE_AT_MOST_EVERY_MS) {
      this.sampledAt = Date.now();
      Atomics.store(this.cells, LATEST_MIB, workingSetMib());
      this.cpu = cpuTimes();
    }
    const latest = Atomics.load(this.cells, LATEST_MIB);
    return {
      latestMib: latest,
      peakMib: Math.max(latest, Atomics.exchange(this.cells, PEAK_MIB, latest)),
      ...this.cpu,
    };
  }

  setBusy(isBusy: boolean): void {
    Atomics.store(this.cells, IS_BUSY, Number(isBusy));
    // An idle process does not collect its garbage, which would count against the runs that come next.
    if (!isBusy && Atomics.load(this.cells, LATEST_MIB) > (this.registered.crowdedAboveMib ?? Infinity) / 2)
      this.collectGarbage();
  }

  async stop(): Promise<void> {
    await this.thread.terminate();
  }

  private collectGarbage(): void {
    // Memory that the last collection could not free is in use, and collecting after every run would only cost time.
    if (Atomics.load(this.cells, LATEST_MIB) < this.collectedToMib * 1.25) return;
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc') as () => void;
    // The second pass waits for the first to finish releasing buffers.
    collect();
    collect();
    this.collectedToMib = workingSetMib();
    Atomics.store(this.cells, LATEST_MIB, this.collectedToMib);
    Atomics.store(this.cells, PEAK_MIB, this.collectedToMib);
  }
}
