import { Access, type Caller, INSTALLATION } from '@berthage/access';
import { estimateNodes, mixOf, type WorkerMix } from '@berthage/capacity';
import { loadCatalogue } from '@berthage/catalogue';
import { type Estimate, type EstimateRequest, InputError, type Resources } from '@berthage/contracts';
import { Database, Problem, type Queries } from '@berthage/platform';
import { Injectable } from '@nestjs/common';

@Injectable()
export class Estimates {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  async estimate(caller: Caller, { workers, ...request }: EstimateRequest): Promise<Estimate> {
    const db = this.database.queries;
    if (workers === undefined) {
      await this.access.require(caller, INSTALLATION, 'operate');
      const grantedQuota = request.grantedQuota ?? (await quotaOfAllProjects(db));
      return estimateNodes({ ...request, grantedQuota }, await runningEnvironments(db));
    }
    const { sizes } = await loadCatalogue(db);
    try {
      return estimateNodes(request, mixOf(workers, sizes));
    } catch (error) {
      throw error instanceof InputError ? new Problem('SIZE_UNKNOWN', error.message) : error;
    }
  }
}

/** Each at its most workers. In mid-rollout it counts at the size with more memory. */
function runningEnvironments(db: Queries): Promise<WorkerMix[]> {
  return db.$queryRaw`
    SELECT size, sum(max_replicas)::int AS count, count(*)::int AS rollouts FROM (
      SELECT DISTINCT ON (e.id) d.size - 'label' - 'priceMicrosPerHour' AS size, e.max_replicas
      FROM deployments d JOIN environments e ON e.id = d.environment_id JOIN projects p ON p.id = e.project_id
      WHERE d.ended_at IS NULL AND e.deleted_at IS NULL AND p.deleted_at IS NULL
      ORDER BY e.id, (d.size->>'memoryMib')::int DESC, d.number DESC) running
    GROUP BY size ORDER BY (size->>'memoryMib')::int, size`;
}

async function quotaOfAllProjects(db: Queries): Promise<Resources> {
  const [quota] = await db.$queryRaw<[Resources]>`
    SELECT coalesce(sum(coalesce(p.quota_cpu_millis, l.cpu_millis)), 0)::float8 AS "cpuMillis",
      coalesce(sum(coalesce(p.quota_memory_mib, l.memory_mib)), 0)::float8 AS "memoryMib"
    FROM projects p JOIN organizations o ON o.id = p.org_id JOIN plans l ON l.name = o.plan_name WHERE p.deleted_at IS NULL`;
  return quota;
}
