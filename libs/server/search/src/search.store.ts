// Every lookup here goes by an index and has a limit, so its cost does not grow with the number of runs.
// None of them authorizes anything.
import type { Match } from '@berthage/contracts';
import { type Queries, Statement } from '@berthage/platform';
import { SHOWN_STATUS } from '@berthage/runs';

/** No index finds an id by its end, so only this many of each kind are looked at in each project. */
const NEWEST_IDS = 10_000;
const NAMES_PER_PROJECT = 6;

export interface MatchRow extends Match {
  orgId: string;
  environmentId: string | null;
}

const FIND_PROJECTS_TO_SEARCH = new Statement<
  { orgIds: string[]; projectIds: string[]; text: string; firstIn?: string; limit: number },
  { id: string }
>(
  'find-projects-to-search',
  `SELECT id FROM projects WHERE deleted_at IS NULL AND (org_id = ANY(@orgIds::text[]) OR id = ANY(@projectIds::text[]))
   ORDER BY id IS NOT DISTINCT FROM @firstIn::text DESC, starts_with(slug, lower(@text::text)) DESC, id DESC LIMIT @limit::int`,
);

/**
 * Chooses the projects to search: first the one that was asked for, then those whose names match, and then the newest.
 */
export async function findProjectsToSearch(
  db: Queries,
  within: { orgIds: string[]; projectIds: string[] },
  query: { text: string; firstIn?: string },
  limit: number,
): Promise<string[]> {
  return (await FIND_PROJECTS_TO_SEARCH.rows(db, { ...within, ...query, limit })).map(({ id }) => id);
}

const COMPLETE_SHORT_ID = new Statement<{ projectIds: string[]; prefix: string; ending: string }, { id: string }>(
  'complete-short-id',
  `SELECT recent.id FROM unnest(@projectIds::text[]) project, LATERAL (
     (SELECT id FROM runs WHERE @prefix::text IN ('', 'run') AND project_id = project ORDER BY id DESC LIMIT ${NEWEST_IDS})
     UNION ALL
     (SELECT id FROM deployments WHERE @prefix IN ('', 'dep') AND project_id = project ORDER BY id DESC LIMIT ${NEWEST_IDS})
     UNION ALL
     (SELECT id FROM incidents WHERE @prefix IN ('', 'inc') AND project_id = project ORDER BY id DESC LIMIT ${NEWEST_IDS})
     UNION ALL
     (SELECT id FROM artifacts WHERE @prefix IN ('', 'art') AND project_id = project LIMIT ${NEWEST_IDS})
     UNION ALL
     SELECT w.id FROM environments e,
       LATERAL (SELECT id FROM workers WHERE environment_id = e.id ORDER BY id DESC LIMIT ${NEWEST_IDS}) w
     WHERE @prefix IN ('', 'wrk') AND e.project_id = project) recent
   WHERE recent.id LIKE '%' || @ending::text LIMIT 20`,
);

/** Finds the ids that end in `ending`, which is hexadecimal. An empty `prefix` means ids of any kind. */
export async function completeShortId(
  db: Queries,
  projectIds: string[],
  prefix: string,
  ending: string,
): Promise<string[]> {
  return (await COMPLETE_SHORT_ID.rows(db, { projectIds, prefix, ending })).map(({ id }) => id);
}

/** Says where each row of the WITH query `found` is, and leaves out those in something that was deleted. */
const LOCATE_FOUND = `
  SELECT f.kind, f.id, f.name, f.status, f.belongs_to AS "belongsTo", p.id AS "projectId", p.org_id AS "orgId", o.slug AS org,
    p.slug AS project, f.environment_id AS "environmentId", e.name AS environment
  FROM found f
    JOIN projects p ON p.id = f.project_id AND p.deleted_at IS NULL
    JOIN organizations o ON o.id = p.org_id
    LEFT JOIN environments e ON e.id = f.environment_id
  WHERE e.deleted_at IS NULL`;

const FOUND_COLUMNS = 'kind, id, name, status, belongs_to, project_id, environment_id';

const FIND_BY_IDS = new Statement<{ ids: string[] }, MatchRow>(
  'find-by-ids',
  `WITH found (${FOUND_COLUMNS}) AS (
     SELECT 'run', id, workflow, ${SHOWN_STATUS}, NULL, project_id, environment_id FROM runs r WHERE id = ANY(@ids::text[])
     UNION ALL
     SELECT 'deployment', id, NULL, status::text, NULL, project_id, environment_id FROM deployments WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'incident', id, NULL, NULL, NULL, project_id, environment_id FROM incidents WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'worker', id, name, status::text, deployment_id, project_id, environment_id FROM workers WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'artifact', id, NULL, NULL, (SELECT max(id) FROM (SELECT id FROM deployments WHERE artifact_id = a.id OFFSET 0) d), project_id, NULL
     FROM artifacts a WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'environment', id, name, NULL, NULL, project_id, id FROM environments WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'project', id, slug, NULL, NULL, id, NULL FROM projects WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'webhook', id, NULL, NULL, NULL, project_id, NULL FROM webhooks WHERE id = ANY(@ids)
     UNION ALL
     SELECT 'delivery', d.id, NULL, d.status::text, w.id, w.project_id, NULL
     FROM webhook_deliveries d JOIN webhooks w ON w.id = d.webhook_id WHERE d.id = ANY(@ids))
   ${LOCATE_FOUND} ORDER BY array_position(@ids, f.id)`,
);

export async function findByIds(db: Queries, ids: string[]): Promise<MatchRow[]> {
  return ids.length === 0 ? [] : FIND_BY_IDS.rows(db, { ids });
}

/**
 * Tags and workflows are found by hopping along an index from one distinct value to the next, beginning at the text. So a tag
 * that a million runs have costs one lookup.
 */
const FIND_BY_NAME = new Statement<{ projectIds: string[]; text: string }, MatchRow>(
  'find-by-name',
  `WITH RECURSIVE tags (project, name, hops) AS (
     SELECT project, (SELECT tag FROM run_tags WHERE project_id = project AND tag >= @text::text ORDER BY tag LIMIT 1), 1
     FROM unnest(@projectIds::text[]) project
     UNION ALL
     SELECT project, (SELECT tag FROM run_tags WHERE project_id = project AND tag > name ORDER BY tag LIMIT 1), hops + 1
     FROM tags WHERE starts_with(lower(name), lower(@text)) AND hops < ${NAMES_PER_PROJECT}
   ), workflows (project, name, hops) AS (
     SELECT project, (SELECT workflow FROM runs WHERE project_id = project AND workflow >= @text ORDER BY workflow LIMIT 1), 1
     FROM unnest(@projectIds) project
     UNION ALL
     SELECT project, (SELECT workflow FROM runs WHERE project_id = project AND workflow > name ORDER BY workflow LIMIT 1), hops + 1
     FROM workflows WHERE starts_with(lower(name), lower(@text)) AND hops < ${NAMES_PER_PROJECT}
   ), found (${FOUND_COLUMNS}) AS (
     SELECT 'project', id, slug, NULL::text, NULL::text, id, NULL::text FROM projects WHERE id = ANY(@projectIds)
     UNION ALL
     SELECT 'tag', NULL, name, NULL, NULL, project, NULL FROM tags
     UNION ALL
     SELECT 'workflow', NULL, name, NULL, NULL, project, NULL FROM workflows)
   ${LOCATE_FOUND} AND starts_with(lower(f.name), lower(@text))
   ORDER BY f.name <> @text, array_position(@projectIds, p.id), f.kind, f.name`,
);

export function findByName(db: Queries, projectIds: string[], text: string): Promise<MatchRow[]> {
  return FIND_BY_NAME.rows(db, { projectIds, text });
}
