import type { WorkerExit } from '@berthage/contracts';
import type { WorkAtExit } from '@berthage/runs';

/** The evidence of a planned exit that must not be followed by another start at once. */
export const LEFT_WITHOUT_WORKING = 'it asked to be replaced before it had finished any step or run';

/**
 * Looks again at the planned exit of a worker that drained itself. A run that makes its worker drain would do the same
 * on the next one, so an exit that leaves such a run behind has to count as a crash, or the run would go round for ever.
 *
 * The exit stays planned if the worker may never have received the runs that it holds, since a drain can cut off a claim
 * that has been granted. It also stays planned if Berthage cut one last run off, which may only have been slow. Neither
 * excuse holds twice in a row for the same run.
 */
export function judgeOwnDrain(exit: WorkerExit, work: WorkAtExit, stopRequested: boolean): WorkerExit {
  if (exit.verdict !== 'planned') return exit;
  const abandonedARun = work.holdsStartedRun || work.holdsRunLeftBefore;
  if (stopRequested && (work.heldRuns > 1 || work.holdsRunLeftBefore))
    return { ...exit, verdict: 'crashed', evidence: 'it asked to be replaced, and did not hand its runs over in time' };
  if (!stopRequested && abandonedARun)
    return { ...exit, verdict: 'crashed', evidence: 'it exited with code 0 in the middle of a run' };
  const wasIdle = !work.didWork && !abandonedARun;
  return { ...exit, evidence: wasIdle ? LEFT_WITHOUT_WORKING : 'it asked to be replaced' };
}
