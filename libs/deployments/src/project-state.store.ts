import { loadCatalogue } from '@berthage/catalogue';
import { newId, Prisma, type Queries } from '@berthage/platform';
import { type ProjectRecord, saveEnvironmentSettings } from '@berthage/projects';
import { isDeepStrictEqual } from 'node:util';
import { type Deployed, type EnvironmentState, environmentIn, type OwnSize, type ProjectState } from './project-state';

function newestDeployment(condition: Prisma.Sql): Prisma.Sql {
  return Prisma.sql`(
    SELECT json_build_object(
      'id', d.id, 'number', d.number, 'artifactId', d.artifact_id, 'reason', d.reason, 'size', d.size,
      'sizeSource', d.size_source, 'source', d.source, 'notes', d.notes, 'drainGraceMs', d.drain_grace_ms,
      'unsafeDrainGraceMs', d.unsafe_drain_grace_ms, 'sizeUndo', d.size_undo, 'rolledBackFrom', d.rolled_back_from,
      'workflows', d.workflows, 'createdAtMs', floor(extract(epoch FROM d.created_at) * 1000))
    FROM deployments d WHERE d.environment_id = e.id AND ${condition} ORDER BY d.number DESC LIMIT 1)`;
}

const ENVIRONMENT_STATES = Prisma.sql`
  SELECT e.id, e.name, e.hosting::text, e.created_at AS "createdAt", s.escalation_size AS "escalationSize",
    json_build_object('minReplicas', e.min_replicas, 'maxReplicas', e.max_replicas, 'concurrency', e.concurrency,
      'drainGraceMs', e.drain_grace_ms, 'unsafeDrainGraceMs', e.unsafe_drain_grace_ms) AS settings,
    CASE WHEN e.legacy_cpu_millis IS NOT NULL
      THEN json_build_object('cpuMillis', e.legacy_cpu_millis, 'memoryMib', e.legacy_memory_mib) END AS "legacyResources",
    json_build_object('name', s.size_name, 'pinned', coalesce(s.pinned, false)) AS "ownSize",
    (SELECT json_build_object('cpuMillis', coalesce(sum(cpu_millis), 0), 'memoryMib', coalesce(sum(memory_mib), 0))
     FROM reservations WHERE environment_id = e.id) AS reserved,
    ${newestDeployment(Prisma.sql`d.ended_at IS NULL AND d.status = 'rolling_out'`)} AS "rollingOut",
    ${newestDeployment(Prisma.sql`d.ended_at IS NULL AND d.status = 'active'`)} AS active,
    ${newestDeployment(Prisma.sql`d.activated_at IS NOT NULL`)} AS "lastActive",
    CASE WHEN NOT EXISTS (SELECT FROM deployments WHERE environment_id = e.id AND ended_at IS NULL)
      THEN ${newestDeployment(Prisma.sql`d.status = 'stopped'`)} END AS stopped,
    (SELECT coalesce(max(number), 0) FROM deployments WHERE environment_id = e.id) AS "lastNumber"
  FROM environments e LEFT JOIN environment_size_settings s ON s.environment_id = e.id`;

export async function loadProjectState(db: Queries, project: ProjectRecord): Promise<ProjectState> {
  const environments = await db.$queryRaw<EnvironmentState[]>`
    ${ENVIRONMENT_STATES} WHERE e.project_id = ${project.id} AND e.deleted_at IS NULL ORDER BY e.id`;
  const setting = await db.projectSizeSetting.findUnique({ where: { projectId: project.id } });
  return {
    id: project.id,
    name: `${project.org}/${project.slug}`,
    quota: project.quota,
    catalogue: await loadCatalogue(db),
    defaultSizeName: setting?.sizeName ?? null,
    environments,
  };
}

export async function saveOwnSize(tx: Queries, environmentId: string, { name, pinned }: OwnSize): Promise<void> {
  const fields = { sizeName: name, pinned };
  await tx.environmentSizeSetting.upsert({
    where: { environmentId },
    create: { environmentId, ...fields },
    update: fields,
  });
}

export async function saveEscalationSize(
  tx: Queries,
  environmentId: string,
  escalationSize: string | null,
): Promise<void> {
  await tx.environmentSizeSetting.upsert({
    where: { environmentId },
    create: { environmentId, escalationSize },
    update: { escalationSize },
  });
}

export interface Saved {
  /** The environments whose workers may now have to change. */
  environmentIds: string[];
  /** The id of each new deployment, by its environment's name. */
  deploymentIds: Map<string, string>;
}

/** Writes whatever differs between two states of a project. */
export async function saveProjectState(
  tx: Queries,
  before: ProjectState,
  after: ProjectState,
  createdBy: string,
): Promise<Saved> {
  const projectId = after.id;
  if (after.defaultSizeName !== before.defaultSizeName) {
    await tx.projectSizeSetting.deleteMany({ where: { projectId } });
    if (after.defaultSizeName !== null)
      await tx.projectSizeSetting.create({ data: { projectId, sizeName: after.defaultSizeName } });
  }

  const saved: Saved = { environmentIds: [], deploymentIds: new Map() };
  for (const next of after.environments) {
    const previous = environmentIn(before, next.name);
    if (isDeepStrictEqual(previous, next)) continue;
    saved.environmentIds.push(next.id);
    if (!isDeepStrictEqual(previous.ownSize, next.ownSize)) await saveOwnSize(tx, next.id, next.ownSize);
    if (!isDeepStrictEqual(previous.settings, next.settings)) await saveEnvironmentSettings(tx, next.id, next.settings);

    for (const old of [previous.rollingOut, previous.active]) {
      if (old === null || old === next.rollingOut || old === next.active) continue;
      await tx.deployment.update({
        where: { id: old.id },
        data: { status: old === next.stopped ? 'stopped' : 'superseded', endedAt: new Date() },
      });
    }
    if (next.rollingOut !== null && next.rollingOut !== previous.rollingOut) {
      saved.deploymentIds.set(
        next.name,
        await insertDeployment(tx, next.rollingOut, { projectId, environmentId: next.id, createdBy }),
      );
    }
  }
  return saved;
}

async function insertDeployment(
  tx: Queries,
  { source, sizeUndo, createdAtMs, ...fields }: Deployed,
  owners: { projectId: string; environmentId: string; createdBy: string },
): Promise<string> {
  const id = newId('dep');
  const undo = sizeUndo ? { from: { ...sizeUndo.from }, to: { ...sizeUndo.to } } : undefined;
  await tx.deployment.create({
    data: { ...fields, ...owners, id, status: 'rolling_out', source: source ?? undefined, sizeUndo: undo },
  });
  return id;
}
