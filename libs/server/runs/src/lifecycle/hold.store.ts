import type { Resolution } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { MAKE_READY } from './wake.store';

/**
 * Makes the move `resolve` once no call is held any more. The time held does not count toward the run's timeout. The run
 * stays a suspect only if something that was open at its worker's death is still to run.
 */
const RESUME_HELD_RUN = new Statement<{ runId: string }>(
  'resume-held-run',
  `
  UPDATE runs r SET ${MAKE_READY},
    suspect = suspect AND open.steps > 0, max_sharing = CASE WHEN open.steps > 0 THEN max_sharing ELSE own_sharing END
  FROM (
    SELECT count(*) AS steps, count(*) FILTER (WHERE status = 'held') AS held
    FROM steps WHERE run_id = @runId AND position IS NULL AND status NOT IN ('waiting', 'decided')) open
  WHERE id = @runId AND open.held = 0`,
);

/** Settles a held call of a locked run, and re-queues the run if that was the last. */
export async function resolveHeldStep(
  tx: Queries,
  runId: string,
  index: number,
  outcome: Resolution['outcome'],
  result: string | null,
): Promise<void> {
  const where = { runId, index };
  if (outcome === 'not_applied') {
    await tx.step.updateMany({ where, data: { status: 'interrupted' } });
  } else {
    const { _max } = await tx.step.aggregate({ where: { runId }, _max: { position: true } });
    const status = outcome === 'succeeded' ? 'completed' : 'failed';
    await tx.step.updateMany({
      where,
      data: { status, result, position: (_max.position ?? 0) + 1, settledBy: 'resolution', endedAt: new Date() },
    });
  }
  await RESUME_HELD_RUN.execute(tx, { runId });
}

const INHERIT_HOLD = new Statement<{ runId: string }>(
  'inherit-hold',
  `
  UPDATE runs SET status = 'held'
  WHERE id = @runId AND EXISTS (SELECT FROM steps WHERE run_id = @runId AND position IS NULL AND status = 'held')`,
);

/** Makes the move `inheritHold`, if a held call is among the steps that were copied to a new retry. */
export async function inheritHold(tx: Queries, runId: string): Promise<void> {
  await INHERIT_HOLD.execute(tx, { runId });
}
