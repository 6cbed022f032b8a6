import { MessageChannel, Worker } from 'node:worker_threads';
import type { Directives, Registered } from '@berthage/contracts';
import type { Address } from '../connection.js';
import { nextGraceEnd } from '../execution/step-timeout.js';
import { MemoryMeter } from '../memory/memory-meter.js';
import { containerLimitMib, type CpuTimes, cpuTimes, workingSetMib } from './cgroup.js';
import { collectGarbage } from './garbage.js';
import { RunningCode } from './running-code.js';
import {
  CELL_COUNT,
  IS_BUSY,
  LATEST_MIB,
  LIMIT_MIB,
  type MonitorMessage,
  type MonitorSetup,
  PEAK_MIB,
} from './shared.js';

const SAMPLE_AT_MOST_EVERY_MS = 20;

/** V8's counters are those of the whole process, so of several workers in one only the first measures its runs. */
let isMeasuring = false;

export interface Reading extends CpuTimes {
  latestMib: number;
  peakMib: number;
}

/** The thread loads its code, and then waits until a `Monitor` has sent it its setup. */
export function startMonitorThread(): Worker {
  // The path is that of the built file, which lies beside the SDK's own.
  return new Worker(new URL('./monitor.js', import.meta.url), {
    execArgv: [],
    resourceLimits: { maxYoungGenerationSizeMb: 2 },
  });
}

/** The main thread's side of the monitor thread. */
export class Monitor {
  private readonly cells = new Int32Array(new SharedArrayBuffer(CELL_COUNT * Int32Array.BYTES_PER_ELEMENT));
  private sampledAt = 0;
  private cpu = cpuTimes();
  private collectedToMib = 0;
  private readonly startMeter: (() => MemoryMeter) | undefined;
  /** Set from the first run on, if this worker measures its runs' memory. */
  memory: MemoryMeter | undefined;
  /** Resolves when the thread has started. A run that began before then could fill the worker and leave no evidence. */
  readonly isWatching: Promise<void>;

  constructor(
    private readonly thread: Worker,
    address: Address,
    private readonly registered: Registered,
    onDirectives: (directives: Directives) => void,
    onFatal: (error: unknown) => void,
  ) {
    const setup: MonitorSetup = { address, registered, cells: this.cells, nextGraceEnd, memory: undefined };
    if (registered.features?.includes('memory') && process.env.BERTHAGE_MEASURE_MEMORY !== 'false' && !isMeasuring) {
      isMeasuring = true;
      const [{ port1, port2 }, runningCode] = [new MessageChannel(), new RunningCode()];
      Atomics.store(this.cells, LIMIT_MIB, registered.limitMib ?? containerLimitMib() ?? 0);
      setup.memory = { port: port2, runningCode: runningCode.shared };
      this.startMeter = () => new MemoryMeter(this.cells, port1, runningCode);
    }
    thread.postMessage(setup, setup.memory && [setup.memory.port]);
    // The garbage of start-up is collected now. Otherwise it would be subtracted from the first run's figure.
    if (this.startMeter) collectGarbage('major');
    this.thread.on('error', onFatal);
    this.isWatching = new Promise((resolve) => {
      if (this.startMeter === undefined) resolve();
      this.thread.on('message', (message: MonitorMessage) => {
        if (message === 'watching') resolve();
        else if ('fatal' in message) onFatal(new Error(message.fatal));
        else onDirectives(message.directives);
      });
    });
  }

  /** The optional parts of the protocol that this worker has. Without the inspector, a loop could not be made to collect. */
  get features(): string[] {
    if (this.startMeter === undefined) return [];
    return process.features.inspector ? ['memory', 'grow'] : ['memory'];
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
    if (isBusy) this.memory ??= this.startMeter?.();
    // An idle process does not collect its garbage, which would count against the runs that come next.
    if (!isBusy && Atomics.load(this.cells, LATEST_MIB) > (this.registered.crowdedAboveMib ?? Infinity) / 2)
      this.collectGarbage();
  }

  async stop(): Promise<void> {
    await this.thread.terminate();
    this.memory?.stop();
    if (this.startMeter) isMeasuring = false;
  }

  private collectGarbage(): void {
    // Memory that the last collection could not free is in use, and collecting after every run would only cost time.
    if (Atomics.load(this.cells, LATEST_MIB) < this.collectedToMib * 1.25) return;
    // Collecting twice makes the first pass finish releasing its buffers.
    collectGarbage('major');
    collectGarbage('major');
    this.collectedToMib = workingSetMib();
    Atomics.store(this.cells, LATEST_MIB, this.collectedToMib);
    Atomics.store(this.cells, PEAK_MIB, this.collectedToMib);
  }
}
