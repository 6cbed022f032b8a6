import type { StoredRunStatus } from '../run-status';

/**
 * Every move in a run's life. A run begins as `queued`, or as `waiting` if it is to start later. If a worker is
 * waiting, the submission makes the claim too, and the run begins as `running`. It has ended once it is in a status that no move leaves.
 *
 *                  ┌─ wake ── waiting ◀── wait ───┐
 *                  │ ┌──── release, recover ────┐ │
 *                  ▼ ▼                          │ │
 *     submit ───▶ queued ─────── claim ────▶ running ─── finish ───▶ completed
 *                  │  ▲                       │   │
 *      inheritHold │  │ resolve               │   └─ finish, recover ───▶ failed
 *                  ▼  │                       │
 *                  held ◀── release, recover ─┘       abort: from any unfinished status, to failed or cancelled
 *
 * If its workflow has concurrency limits, a run that is submitted, woken or resolved is first `limited`, until `admit` queues it.
 *
 * Only a move's `owner`, a store in this folder, makes that move. The database refuses any change of status that is not
 * listed here: a new move needs a migration that replaces the function `check_run_move`, and a test compares the two.
 */
export const RUN_MOVES = {
  /** A worker takes the run, which begins an attempt. */
  claim: { from: ['queued'], to: ['running'], owner: 'claim.store.ts' },
  /** The workflow returned or threw. */
  finish: { from: ['running'], to: ['completed', 'failed'], owner: 'record.store.ts' },
  /** The worker handed the run back unfinished. It is held if one of its calls is waiting for a resolution. */
  release: { from: ['running'], to: ['queued', 'held'], owner: 'record.store.ts' },
  /** The worker left the run with nothing open but waits. */
  wait: { from: ['running'], to: ['waiting'], owner: 'record.store.ts' },
  /** One of its waits has ended, or its time to start has come. */
  wake: { from: ['waiting'], to: ['queued', 'limited'], owner: 'wake.store.ts' },
  /** The worker died. The run fails if it has used up its budget of deaths. */
  recover: { from: ['running'], to: ['queued', 'held', 'failed'], owner: 'recover.store.ts' },
  /** Somebody said what became of the last of its held calls. */
  resolve: { from: ['held'], to: ['queued', 'limited'], owner: 'hold.store.ts' },
  /** A retry that has not started yet was given a journal with a held call in it. */
  inheritHold: { from: ['queued', 'limited'], to: ['held'], owner: 'hold.store.ts' },
  /** The run has a place under its workflow's concurrency limits. */
  admit: { from: ['limited'], to: ['queued'], owner: 'limit.store.ts' },
  /** New code has changed those limits, so the run needs a place under the new ones. */
  limit: { from: ['queued'], to: ['limited'], owner: 'limit.store.ts' },
  /** It was cancelled, timed out, passed a limit or lost its code. A worker that has the run keeps it until it lets go. */
  abort: {
    from: ['queued', 'limited', 'running', 'waiting', 'held'],
    to: ['failed', 'cancelled'],
    owner: 'abort.store.ts',
  },
} as const satisfies Record<
  string,
  { from: readonly StoredRunStatus[]; to: readonly StoredRunStatus[]; owner: string }
>;

export type RunMove = keyof typeof RUN_MOVES;

export type StatusAfter<Move extends RunMove> = (typeof RUN_MOVES)[Move]['to'][number];

export function canMove(move: RunMove, status: StoredRunStatus): boolean {
  return RUN_MOVES[move].from.some((from) => from === status);
}
