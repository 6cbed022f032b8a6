// Renews the lease and samples memory on a thread of its own, so that neither waits for code that does not yield.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { type MessagePort, parentPort } from 'node:worker_threads';
import type { Directives } from '@berthage/contracts';
import { Connection } from '../connection.js';
import { workingSetMib } from './cgroup.js';
import { Reporter } from './reporter.js';
import { IS_BUSY, LATEST_MIB, type MonitorMessage, type MonitorSetup, PEAK_MIB } from './shared.js';

const HURRIED_SAMPLE_MS = 3;
const BUSY_SAMPLE_MS = 20;
const IDLE_SAMPLE_MS = 100;
const KILL_IF_STUCK_MS = 2000;

const [setup] = (await once(parentPort as MessagePort, 'message')) as [MonitorSetup];
const { address, registered, cells, nextGraceEnd, memory } = setup;
const connection = new Connection(address);
const post = (message: MonitorMessage): void => parentPort?.postMessage(message);
const isCrowded = (mib: number): boolean => mib > (registered.crowdedAboveMib ?? Infinity);
const reporter = memory && new Reporter(connection, cells, memory.port, memory.runningCode, sampleSoon);

let nextSample: NodeJS.Timeout | undefined;
let sampledAt = 0;
let heartbeat = new AbortController();
let reportedMib = 0;
let overdueSince: number | undefined;
let unreportedPeakMib = 0;

function sample(): void {
  const mib = workingSetMib();
  sampledAt = performance.now();
  Atomics.store(cells, LATEST_MIB, mib);
  unreportedPeakMib = Math.max(unreportedPeakMib, mib);
  if (mib > Atomics.load(cells, PEAK_MIB)) Atomics.store(cells, PEAK_MIB, mib);
  // The server gives a crowded worker no runs, so it is told of a change at once.
  if (isCrowded(mib) !== isCrowded(reportedMib)) heartbeat.abort();
  reporter?.onSample(mib);
  endIfStuck();
  const usualMs = Atomics.load(cells, IS_BUSY) ? BUSY_SAMPLE_MS : IDLE_SAMPLE_MS;
  nextSample = setTimeout(sample, reporter?.isHurried ? HURRIED_SAMPLE_MS : usualMs);
}

/**
 * Ends the process if a step is past its timeout and its grace. The main thread normally does that itself, but cannot
 * while code never yields.
 */
function endIfStuck(): void {
  const endsAt = Atomics.load(nextGraceEnd, 0);
  overdueSince = endsAt !== 0n && process.hrtime.bigint() > endsAt ? (overdueSince ?? sampledAt) : undefined;
  if (overdueSince === undefined || sampledAt - overdueSince < KILL_IF_STUCK_MS) return;
  overdueSince = undefined;
  writeSync(2, "berthage: code did not yield by the end of a step's timeout and its grace, so this worker ends.\n");
  // The signal is not SIGKILL, which the server would take for a lack of memory.
  process.kill(process.pid, 'SIGALRM');
}

function sampleSoon(): void {
  clearTimeout(nextSample);
  const waitMs = sampledAt + HURRIED_SAMPLE_MS - performance.now();
  if (waitMs > 0) nextSample = setTimeout(sample, waitMs);
  else sample();
}

sample();
post('watching');
let known: Directives = { drain: false, concurrency: registered.concurrency, cancel: [] };
for (;;) {
  heartbeat = new AbortController();
  reportedMib = Atomics.load(cells, LATEST_MIB);
  const peakMemoryMib = Math.max(unreportedPeakMib, reportedMib);
  unreportedPeakMib = 0;
  try {
    // The server answers within a quarter of the lease, which leaves time to try another if this one hangs.
    const { drain, concurrency, cancel } = await connection.send(
      'workerHeartbeat',
      { memoryMib: reportedMib, peakMemoryMib, known },
      registered.leaseMs * 0.4,
      heartbeat.signal,
    );
    known = { drain, concurrency, cancel };
    post({ directives: known });
  } catch (error) {
    // A heartbeat that was cut short may never have arrived.
    unreportedPeakMib = Math.max(unreportedPeakMib, peakMemoryMib);
    if (heartbeat.signal.aborted) continue;
    post({ fatal: (error as Error).message });
    setTimeout(() => process.kill(process.pid, 'SIGKILL'), KILL_IF_STUCK_MS);
    break;
  }
}
