import type { AwaitedKind, RunSelection, RunStatus } from '@berthage/contracts';

/** The parameters of `MATCHES_FILTER`. */
export interface FilterParameters {
  projectId: string;
  environmentId: string | null;
  status: RunStatus | null;
  waitingFor: AwaitedKind | null;
  parentId: string | null;
  workflow: string | null;
  errorCode: string | null;
  retried: boolean | null;
  from: Date | null;
  to: Date | null;
}

export interface FilterWithTag extends FilterParameters {
  tag: string | null;
}

/** SQL for whether the run `r` has been retried. `OFFSET 0` keeps it a lookup, where the planner might read all retries. */
export const IS_RETRIED = 'EXISTS (SELECT FROM runs WHERE retry_of = r.id OFFSET 0)';

/**
 * SQL for whether the run `r` matches every filter but `tag`. PostgreSQL plans a statement for each call's values, so a
 * filter that is null drops out. The conditions on `ended_at`, 'failed' and 'cancelled' follow from the others, and are
 * there so that it can use the partial indexes.
 */
export const MATCHES_FILTER = `
  r.project_id = @projectId::text
  AND (@environmentId::text IS NULL OR r.environment_id = @environmentId)
  AND (@status::run_status IS NULL OR (r.status = @status OR @status = 'queued' AND r.status = 'limited')
    AND (@status NOT IN ('queued', 'running') OR r.ended_at IS NULL))
  AND (@waitingFor::awaited IS NULL OR r.status = 'waiting' AND r.waiting_for = @waitingFor)
  AND (@parentId::text IS NULL OR r.parent_id = @parentId)
  AND (@workflow::text IS NULL OR r.workflow = @workflow)
  AND (@errorCode::text IS NULL OR r.status = 'failed' AND r.error_code = @errorCode)
  AND (@retried::boolean IS NOT TRUE OR r.status IN ('failed', 'cancelled') AND ${IS_RETRIED})
  AND (@retried IS NOT FALSE OR NOT ${IS_RETRIED})
  AND (@from::timestamptz IS NULL OR r.created_at >= @from)
  AND (@to::timestamptz IS NULL OR r.created_at < @to)`;

/** SQL for the runs `r` that have the tag. The subquery's limit makes the planner start from the tag's rows `t`, in their order. */
export const TAGGED_RUNS = `
  run_tags t JOIN LATERAL (SELECT * FROM runs WHERE id = t.run_id LIMIT 1) r ON t.project_id = @projectId::text AND t.tag = @tag::text`;

export function filterParameters(projectId: string, environmentId: string | null, filter: RunSelection): FilterWithTag {
  return {
    projectId,
    environmentId,
    status: filter.status ?? null,
    waitingFor: filter.waitingFor ?? null,
    parentId: filter.parentId ?? null,
    workflow: filter.workflow ?? null,
    errorCode: filter.errorCode ?? null,
    retried: filter.retried ?? null,
    tag: filter.tag ?? null,
    from: filter.from ? new Date(filter.from) : null,
    to: filter.to ? new Date(filter.to) : null,
  };
}
