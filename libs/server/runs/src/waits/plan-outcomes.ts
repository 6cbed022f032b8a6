import type { RunError, StepKind } from '@berthage/contracts';
import { childRunError } from '../children/child-run-error';
import type { RunSchedule } from '../lifecycle/wake.store';
import { isWait } from './is-wait';
import type { StoredRunStatus } from '../run-status';

// Times are milliseconds since the epoch, by the database's clock.

/** A parent whose children end one by one spends at most about a tenth of the time being replayed. */
const REPLAYS_PER_WAKE_UP = 10;
/** Stands in for a replay that has yet to be measured. */
const REPLAY_MS_PER_STEP = 0.1;
const MAX_MERGE_MS = 60_000;

interface Wait {
  index: number;
  kind: StepKind;
}

/** What has happened to a locked run's waits since they were last looked at. */
export interface WaitsState {
  id: string;
  environmentId: string;
  status: StoredRunStatus;
  nowMs: number;
  waitingSinceMs: number;
  resumeAtMs: number | null;
  replayMs: number | null;
  stepCount: number;
  outcomeCount: number;
  lastPosition: number;
  hasOpenWaits: boolean;
  /** Some of the children that it waits for are not among `endedChildren`. */
  awaitsMoreChildren: boolean;
  /** The outcomes that were kept for a worker and have no position yet, in the order in which they were decided. */
  decided: Wait[];
  due: (Wait & { atMs: number })[];
  /** The open waits that have the name of an unread signal, in the order of their calls. */
  listening: { index: number; name: string; key: string; sinceMs: number; dueAtMs: number }[];
  /** Oldest first. */
  unread: { number: number; name: string; forKey: string | null; atMs: number }[];
  endedChildren: {
    index: number;
    id: string;
    workflow: string;
    status: StoredRunStatus;
    error: string | null;
    atMs: number;
  }[];
}

/** With none of `signal`, `outputOf` and `error`, a wait keeps the outcome that was stored with it for its deadline. */
export interface Outcome extends Wait {
  signal?: number;
  outputOf?: string;
  error?: string;
}

export interface StoredOutcome extends Outcome {
  runId: string;
  /** Set while a worker has the run, since only that worker may add to the journal then. */
  number?: number;
  position?: number;
}

export interface OutcomesPlan extends RunSchedule {
  outcomes: StoredOutcome[];
}

/** Decides which of a run's waits have ended, in which order, and whether the run goes back to the queue. */
export function planOutcomes(run: WaitsState): OutcomesPlan {
  const { id, status, outcomeCount, nowMs } = run;
  const fresh = newOutcomes(run);
  if (status === 'running') {
    const outcomes = fresh.map((outcome, at) => ({ ...outcome, runId: id, number: outcomeCount + at + 1 }));
    return { id, outcomes, outcomeCount: outcomeCount + outcomes.length, isReady: false, resumeAtMs: null };
  }

  let position = run.lastPosition;
  // A step whose retry delay is over has no result yet, and so takes no position.
  const outcomes = [...run.decided, ...fresh].map((outcome) => ({
    ...outcome,
    runId: id,
    position: isWait(outcome) ? ++position : undefined,
  }));
  const resumeAtMs = status === 'waiting' ? resumeTime(run, outcomes) : null;
  const isReady = resumeAtMs !== null && resumeAtMs <= nowMs;
  return { id, outcomes, outcomeCount, isReady, resumeAtMs: isReady ? null : resumeAtMs };
}

/** The part of a step's key that says "the nth such call". A retry's wait has the same, even one from the start. */
export function keyWithoutScope(key: string): string {
  return key.slice(key.indexOf('-') + 1);
}

/**
 * The waits that have ended, in the order in which they did, so that a race has the same winner however late the server
 * looks.
 */
function newOutcomes(run: WaitsState): Outcome[] {
  const signalled = takeSignals(run);
  const isSignalled = new Set(signalled.map(({ index }) => index));
  const children = run.endedChildren.map(({ index, atMs, ...child }) => ({
    index,
    atMs,
    kind: 'child' as const,
    ...(child.status === 'completed' ? { outputOf: child.id } : { error: errorOf(child) }),
  }));
  return [...signalled, ...children, ...run.due.filter(({ index }) => !isSignalled.has(index))].sort(
    (a, b) => a.atMs - b.atMs,
  );
}

/** Each signal goes to the first wait that can take it. One that came after a wait's deadline is left for the next. */
function takeSignals({ unread, listening }: WaitsState): (Outcome & { atMs: number })[] {
  const open = [...listening];
  return unread.flatMap(({ number, name, forKey, atMs }) => {
    const at = open.findIndex(
      (wait) => wait.name === name && atMs <= wait.dueAtMs && (forKey === null || forKey === keyWithoutScope(wait.key)),
    );
    const [wait] = at === -1 ? [] : open.splice(at, 1);
    return wait ? { index: wait.index, kind: 'signal', signal: number, atMs: Math.max(atMs, wait.sinceMs) } : [];
  });
}

function errorOf({ id, workflow, error }: { id: string; workflow: string; error: string | null }): string {
  if (error === null) return childRunError('CANCELLED', id, `The child run ${id} (${workflow}) was cancelled.`);
  const { code, message } = JSON.parse(error) as RunError;
  return childRunError(code, id, `The child run ${id} (${workflow}) failed: ${message}`);
}

/**
 * When to queue the run again. Wake-ups for children are merged, or a parent of n children would be replayed n times.
 * The last child wakes it at once.
 */
function resumeTime(run: WaitsState, outcomes: readonly Outcome[]): number | null {
  const { nowMs, resumeAtMs } = run;
  if (outcomes.length === 0) return resumeAtMs ?? (run.hasOpenWaits ? null : nowMs);
  if (!run.awaitsMoreChildren || outcomes.some(({ kind }) => kind !== 'child')) return nowMs;
  const replayMs = Math.max(run.replayMs ?? 0, run.stepCount * REPLAY_MS_PER_STEP);
  return resumeAtMs ?? run.waitingSinceMs + Math.min(MAX_MERGE_MS, REPLAYS_PER_WAKE_UP * replayMs);
}
