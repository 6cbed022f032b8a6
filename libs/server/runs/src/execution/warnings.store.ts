import { type Queries, Statement } from '@berthage/platform';
import type { Writer } from '../lifecycle/record.store';

/** How many of its workers' warnings a run shows. One more is stored, as the sign that some were left out. */
export const MAX_WARNINGS = 20;

/** It has the same fence as any other write, and keeps the first of equal texts. */
const ADD_WARNINGS = new Statement<Writer & { warnings: string[] }>(
  'add-warnings',
  `
  UPDATE runs SET warnings = ARRAY(
    SELECT warning FROM unnest(warnings || @warnings::text[]) WITH ORDINALITY AS given (warning, place)
    GROUP BY warning ORDER BY min(place) LIMIT ${MAX_WARNINGS + 1})
  WHERE id = @runId AND attempt = @attempt AND worker_id = @workerId
    AND coalesce(cardinality(warnings) <= ${MAX_WARNINGS} AND NOT warnings @> @warnings::text[], true)`,
);

export async function addWarnings(db: Queries, writer: Writer, warnings: string[]): Promise<void> {
  await ADD_WARNINGS.execute(db, { ...writer, warnings });
}
