import type { Weight } from './weigh-workflow';

/** Once a run has been passed over for this long, one worker takes no other until it has room for that one. */
export const PASS_OVER_MS = 10_000;

export interface OpenRun extends Pick<Weight, 'needMib' | 'mayKill'> {
  /** Whether another run's kill interrupted this one, and it has yet to get through the step that it was in. */
  isSentBack: boolean;
}

export interface QueuedRun extends OpenRun, Pick<Weight, 'startsAlone'> {
  id: string;
  waitingSince: number;
}

/** One worker and the head of its queue. Times are milliseconds since the epoch. */
export interface ClaimState {
  now: number;
  /** How many more runs the worker's concurrency allows. */
  slots: number;
  roomMib: number;
  open: readonly OpenRun[];
  /** The queued runs, in the order in which they are due. */
  queued: readonly QueuedRun[];
  /** Since when the worker has been leaving runs in the queue for lack of memory. */
  passingOverSince: number | null;
  /** Whether no other worker of the same queue has been passing runs over for longer. */
  isFirstToPassOver: boolean;
}

export interface ClaimPlan {
  take: string[];
  /** The runs that get a side worker each. */
  setApart: string[];
  isPassingOver: boolean;
}

/**
 * Which of the queued runs a worker takes. With room for 200 MiB and a run of 120 open, it passes over a run of 100 and
 * takes those of 5 behind it. An empty worker takes the first run, whatever that needs.
 */
export function planClaim(state: ClaimState): ClaimPlan {
  const { now, slots, open, queued, passingOverSince, isFirstToPassOver } = state;
  const take: string[] = [];
  let freeMib = open.reduce((free, { needMib }) => free - needMib, state.roomMib);
  let hasSentBack = open.some(({ isSentBack }) => isSentBack);
  const hasRisky = open.some(({ mayKill, isSentBack }) => mayKill && !isSentBack);
  let isPassingOver = false;

  for (const run of queued.filter(({ startsAlone }) => !startsAlone)) {
    if (take.length === slots) break;
    if (run.needMib > freeMib && open.length + take.length > 0) {
      isPassingOver = true;
      const passedOverMs = now - Math.max(run.waitingSince, passingOverSince ?? now);
      if (isFirstToPassOver && passedOverMs >= PASS_OVER_MS) break;
    } else if (run.isSentBack ? hasRisky : hasSentBack && run.mayKill) {
      // This run may kill the worker again. That would make suspects of the runs that were sent back, and move them all
      // to side workers.
      isPassingOver = true;
    } else {
      take.push(run.id);
      freeMib -= run.needMib;
    }
    hasSentBack ||= run.isSentBack;
  }
  return { take, setApart: queued.filter(({ startsAlone }) => startsAlone).map(({ id }) => id), isPassingOver };
}
