import type { Verdict } from '@berthage/contracts';

/** With this many suspects or fewer, running each alone costs no more kills than halving the group again. */
const FEW_SUSPECTS = 4;

export type Blame = { kind: 'nobody' } | { kind: 'culprit' } | { kind: 'suspects'; nextSharing: number };

/**
 * A lone run is the only possible cause, unless earlier runs had filled the worker. Others are retried apart until one dies alone.
 * One hog among 100 runs dies in groups of 100, 50, 25, 13, 7 and 4, and then alone.
 */
export function blame(verdict: Verdict, runsOnWorker: number, hadLeftovers = false): Blame {
  if (verdict === 'planned' || verdict === 'host_pressure' || runsOnWorker === 0) return { kind: 'nobody' };
  if (runsOnWorker === 1 && !hadLeftovers) return { kind: 'culprit' };
  return { kind: 'suspects', nextSharing: runsOnWorker <= FEW_SUSPECTS ? 1 : Math.ceil(runsOnWorker / 2) };
}
