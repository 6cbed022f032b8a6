import { describeHeadroom, ENOUGH_RUNS } from '@berthage/capacity';
import {
  type Advice,
  countOf,
  type Diagnosis,
  formatDuration,
  formatHeld,
  formatMemory,
  formatShare,
  formatSize,
  type Size,
} from '@berthage/contracts';
import type { Evidence } from './evidence';

type Figures = Omit<Advice, 'reasons' | 'headline'>;

/** The figures of one sum have one unit and are not rounded, so that a reader can check it. */
const inMib = (mib: number): string => `${mib} MiB`;

/** A sentence for each finding, and then how the size and the runs per worker were arrived at. */
export function explain(advice: Figures, evidence: Evidence, beyondQuota: Size | undefined): string[] {
  const { present, concurrency, neededMemoryMib, neededRequestMib, peaks } = advice;
  const size = advice.advised?.size ?? null;
  const { memory, canGrow } = evidence;
  const sharing = evidence.takesByMemory ? 1 : memory.sharing;
  const peakMib = memory.peakWith(sharing);
  const basis =
    peakMib === peaks.maxMib
      ? `The highest peak is ${inMib(peakMib)}`
      : `With ${countOf(sharing, 'run')} on it, a worker is estimated to need ${peakMib > peaks.maxMib ? 'at least' : 'about'} ${inMib(peakMib)}`;
  const isBurstable = size !== null && size.memoryRequestMib < size.memoryMib;

  return [
    ...advice.findings.map((finding) => describe(finding, advice, evidence)),
    neededMemoryMib !== null &&
      `${basis}, which with ${describeHeadroom(advice.headroom)} makes ${inMib(neededMemoryMib)}.`,
    size === null &&
      'No size fits, even with one run per worker. Make the runs use less, or ask an operator for a larger size.',
    beyondQuota &&
      (advice.quota.fits
        ? `The quota has no room for ${countOf(present.maxReplicas, 'worker')} of ${formatSize(beyondQuota)}, so fewer runs go at once.`
        : `The quota has no room for ${formatSize(beyondQuota)}. Stop another environment, or ask an operator for more.`),
    size !== null &&
      concurrency < present.concurrency &&
      `${size.label} holds about ${countOf(concurrency, 'such run')} at once. ${present.concurrency} are allowed today, and workers had up to ${memory.sharing}.`,
    isBurstable &&
      neededRequestMib !== null &&
      `${size.label} requests ${inMib(size.memoryRequestMib)}, and just above p95 is ${inMib(neededRequestMib)}. A worker above its request can be evicted.`,
    present.escalation !== null &&
      !canGrow &&
      (size?.memoryMib ?? 0) > present.size.memoryMib &&
      `Escalation up to ${present.escalation.maxSize} is on. If heavy runs are rare, leaving them to it costs less than this size for all.`,
  ].filter((reason) => typeof reason === 'string');
}

function describe(finding: Diagnosis, advice: Figures, evidence: Evidence): string {
  const { present, peaks, size } = advice;
  switch (finding) {
    case 'leak':
      return `Each run leaves about ${formatHeld(advice.leakMibPerRun ?? 0)} behind on its worker.`;
    case 'out_of_memory':
      if (evidence.killedAtMib === undefined)
        return `${countOf(Math.max(1, peaks.kills), 'worker')} ran out of memory, for a reason that does not call for a larger size.`;
      return `${countOf(Math.max(1, peaks.kills), 'worker')} ran out of memory, at up to ${formatMemory(evidence.killedAtMib)}. A kill is only a lower bound, and more CPU will not help.`;
    case 'not_enough_data':
      return `Not enough data: ${countOf(peaks.count, 'run')} in the window. No smaller size is advised on fewer than ${ENOUGH_RUNS}.`;
    case 'near_ceiling':
      return `No worker of this size was killed, but peaks are too near the ceiling of ${formatMemory(present.size.memoryMib)}.`;
    case 'cpu_throttled': {
      const remedy =
        (size?.cpuMillis ?? 0) > present.size.cpuMillis
          ? ''
          : ' No size to be had has a higher limit: spread the runs over more workers.';
      return `Workers were held at their CPU limit for ${formatShare(evidence.throttledShare ?? 0)} of the runs' time.${remedy}`;
    }
    case 'queued': {
      const isEased = advice.maxReplicas * advice.concurrency > present.maxReplicas * present.concurrency;
      return `Runs waited ${formatDuration(evidence.backlogMs ?? 0)} on average for a place on a worker.${isEased ? '' : ' The quota or the limit on workers leaves no room for more.'}`;
    }
    case 'mostly_idle':
      return `Workers had a run for at most ${formatShare(evidence.busyShare)} of their time. With a minimum of 0, a run that finds none waits for one to start.`;
    case 'waiting_on_tools':
      return `Runs spent ${formatShare(evidence.waitingShare ?? 0)} of their time in tools and steps, using little CPU. A larger size will not make them faster.`;
    case 'oversized':
      return `${formatSize(present.size)} is more than these runs need.`;
    case 'right_sized':
      return `No worker of this size was killed or throttled, and runs did not queue.`;
  }
}
