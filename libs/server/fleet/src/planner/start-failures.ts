import { countOf, type DeploymentError, formatResources } from '@berthage/contracts';
import { isOutOfMemory, LEFT_WITHOUT_WORKING } from '@berthage/recovery';
import { laneOf, type Placement } from '@berthage/workers';
import { ordinaryBacklog } from './desired-replicas';
import type { FleetState, Goal, RecentExit, Start } from './fleet-state';
import { NEVER_CLAIMED } from './plan-endings';

/** Begins the evidence of a worker that its runtime did not let in. */
export const REFUSED = 'it was not started, because ';
const FIRST_BACK_OFF_MS = 250;
const MAX_BACK_OFF_MS = 30_000;
const REST_AFTER_LONE_DEATH_MS = 10_000;
const FAILURES_TO_FAIL_ROLLOUT = 3;

/**
 * A worker that died with runs says nothing against its code or size: the runs are blamed instead. One that asked to be
 * replaced counts only if it had done no work, since its replacement would then probably do the same.
 */
function diedIdle({ exit, wasReady, runsAtExit }: RecentExit): boolean {
  if (exit.verdict === 'planned') return exit.evidence === LEFT_WITHOUT_WORKING;
  return !wasReady || runsAtExit === 0;
}

/** The recent exits of the workers that had this deployment and placement, newest first. */
export function exitsLike(
  { recentExits }: FleetState,
  deploymentId: string | null,
  placement: Placement | null,
): RecentExit[] {
  const kindOf = (of: Placement | null): string => (of ? laneOf(of) : 'main');
  return recentExits.filter(
    (exit) => exit.deploymentId === deploymentId && kindOf(exit.placement) === kindOf(placement),
  );
}

/** After idle deaths in a row, the next such worker waits 0.25 s, 0.5 s, 1 s and so on, up to 30 s. */
export function backOffEndsAt(
  state: FleetState,
  { deploymentId, placement }: Pick<RecentExit, 'deploymentId' | 'placement'>,
): number | null {
  const exits = exitsLike(state, deploymentId, placement);
  const firstOther = exits.findIndex((exit) => !diedIdle(exit));
  const streak = firstOther === -1 ? exits.length : firstOther;
  const [last] = exits;
  if (last === undefined) return null;
  if (streak > 0) return last.exitedAt + Math.min(MAX_BACK_OFF_MS, FIRST_BACK_OFF_MS * 2 ** (streak - 1));
  return mustRestAfter(state, last) ? last.exitedAt + REST_AFTER_LONE_DEATH_MS : null;
}

/**
 * Runs that fill their worker even alone would keep a core busy with starting workers and filling them. So while ordinary runs
 * are queued, each such death is followed by a rest.
 */
function mustRestAfter(state: FleetState, last: RecentExit): boolean {
  return isLoneKill(last) && ordinaryBacklog(state).length > 0;
}

/** Whether a side worker for one run alone was killed for memory. */
export function isLoneKill(recent: RecentExit | undefined): boolean {
  return recent?.placement?.maxSharing === 1 && recent.exit.verdict === 'oom';
}

export function isBackingOff(state: FleetState, start: Pick<Start, 'deploymentId' | 'placement'>): boolean {
  return state.now < (backOffEndsAt(state, start) ?? 0);
}

/** Why a rollout has failed, if it has: a worker was refused or never became ready in time, or three died holding no run. */
export function rolloutFailure(state: FleetState, { id, size }: Goal): DeploymentError | undefined {
  const failures = exitsLike(state, id, null).filter(diedIdle);
  const refusal = failures.find(({ exit }) => exit.evidence.startsWith(REFUSED))?.exit.evidence.slice(REFUSED.length);
  if (refusal !== undefined) {
    const message = `A worker of ${size.label} (${formatResources(size)}) was not started, because ${refusal}.`;
    return { code: 'START_REFUSED', message, lastLogLines: [] };
  }
  const timedOut = failures.find(({ exit, wasReady }) => !wasReady && exit.evidence.includes('did not become ready'));
  const last = timedOut ?? failures[0];
  if (last === undefined || (!timedOut && failures.length < FAILURES_TO_FAIL_ROLLOUT)) return undefined;

  const { verdict, evidence, lastLogLines } = last.exit;
  const question = evidence.endsWith(NEVER_CLAIMED)
    ? "Do the server's answers reach it in time?"
    : 'Does its code call serve()?';
  if (timedOut)
    return {
      code: 'STARTUP_TIMED_OUT',
      message: `The new worker started, but ${evidence}. ${question}`,
      lastLogLines,
    };
  const times = countOf(failures.length, 'time');
  return isOutOfMemory(verdict)
    ? {
        code: 'STARTUP_OOM',
        message: `The new worker ran out of memory at start-up ${times} on ${size.label} (${formatResources(size)}): ${evidence}.`,
        lastLogLines,
      }
    : { code: 'STARTUP_FAILED', message: `The new worker failed at start-up ${times}: ${evidence}.`, lastLogLines };
}
