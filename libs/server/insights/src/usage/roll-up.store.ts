import { Prisma, type Queries } from '@berthage/platform';
import { ACTIVITY_FIGURES, type Figures, PEAK_FIGURES, TIME_FIGURES, uncounted } from './uncounted.store';

/** Time that has been rolled up cannot be taken back, and a worker that looks live may have just exited. */
const EXIT_COMMITTED_WITHIN_MS = 60_000;

function addTo(table: string, source: string, key: string, figures: Figures, labels = ''): Prisma.Sql {
  const each = (text: (column: string, how: Figures[string]) => string): string =>
    Object.entries(figures)
      .map(([column, how]) => text(column, how))
      .join(', ');
  const merged = (column: string, how: Figures[string]): string =>
    how === 'sum'
      ? `old.${column} + excluded.${column}`
      : `${how === 'max' ? 'greatest' : 'least'}(old.${column}, excluded.${column})`;
  return Prisma.raw(`
    INSERT INTO ${table} AS old (${key}${labels}, ${each((column) => column)})
    SELECT ${key}${labels}, ${each((column, how) => `${how}(${column})`)} FROM ${source} GROUP BY ${key}${labels}
    ON CONFLICT (${key}) DO UPDATE SET ${each((column, how) => `${column} = ${merged(column, how)}`)}`);
}

/** Adds to the rollups and moves the cursors in one statement, so that nothing is counted twice or never. */
export async function rollUp(tx: Queries): Promise<void> {
  const isOurTurn = (await tx.$executeRaw`SELECT FROM usage_watermark FOR UPDATE SKIP LOCKED`) > 0;
  if (!isOurTurn) return;
  await tx.$executeRaw`
    WITH ${uncounted(Prisma.sql`true`, EXIT_COMMITTED_WITHIN_MS)},
    activity AS (${addTo('usage_rollups', 'new_activity', 'environment_id, hour, workflow, cpu_millis, slots', ACTIVITY_FIGURES)}),
    peaks AS (${addTo('peak_rollups', 'new_peaks', 'environment_id, hour, workflow, runs_on_worker, killed, bucket_mib', PEAK_FIGURES)}),
    times AS (${addTo('worker_rollups', 'new_time', 'environment_id, hour, size', TIME_FIGURES, ', org_id, project_id, org, project, environment')}),
    -- Counted here, so that the hot path needs no trigger for it.
    completed AS (
      INSERT INTO event_counts (event, label, count)
      SELECT 'run_ended', 'completed', count(*) FROM ended WHERE is_last AND is_completed HAVING count(*) > 0)
    INSERT INTO usage_cursors (worker_id, counted_until, last_ordinal, open_ordinals, done)
    SELECT id, until, greatest(last_ordinal, highest), coalesce(open, '{}'), done
    FROM worker LEFT JOIN (
      SELECT worker_id, max(ordinal) AS highest, array_agg(ordinal) FILTER (WHERE ended_at IS NULL) AS open FROM seen GROUP BY 1
    ) progress ON worker_id = id
    ON CONFLICT (worker_id) DO UPDATE SET counted_until = excluded.counted_until, last_ordinal = excluded.last_ordinal,
      open_ordinals = excluded.open_ordinals, done = excluded.done`;

  // The ten minutes allow for an exit that is committed late, or dated by a clock that is behind.
  await tx.$executeRaw`
    WITH moved AS (
      UPDATE usage_watermark SET exited_until = greatest(exited_until, least(now() - interval '10 min', (
        SELECT min(w.exited_at) - interval '1 ms' FROM workers w LEFT JOIN usage_cursors c ON c.worker_id = w.id
        WHERE w.exited_at > exited_until AND c.done IS NOT TRUE)))
      RETURNING exited_until)
    DELETE FROM usage_cursors c WHERE NOT EXISTS (
      SELECT FROM workers w WHERE w.id = c.worker_id AND (w.exited_at IS NULL OR w.exited_at > (SELECT exited_until FROM moved)))`;
}
