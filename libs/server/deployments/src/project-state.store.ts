import { type Catalogue, CATALOGUE_JSON } from '@berthage/catalogue';
import { type HotPath, newId, Problem, type Queries, Statement } from '@berthage/platform';
import { PROJECT_RECORDS, type ProjectRecord, saveEnvironmentSettings } from '@berthage/projects';
import { isDeepStrictEqual } from 'node:util';
import { type Deployed, environmentIn, type OwnSize, type ProjectState } from './project-state';

export type OwnedProjectState = ProjectState & Pick<ProjectRecord, 'orgId'> & { isDeleted: boolean };

interface ProjectStatesRow {
  catalogue: Catalogue;
  projects: Omit<OwnedProjectState, 'catalogue'>[];
}

/** The deployments of the environment `e`, as `Deployed`. Each use adds its own conditions. */
const DEPLOYMENTS = `
  SELECT id, number, artifact_id AS "artifactId", reason, size, size_source AS "sizeSource", source, notes,
    drain_grace_ms AS "drainGraceMs", unsafe_drain_grace_ms AS "unsafeDrainGraceMs", size_undo AS "sizeUndo",
    pending_tuning AS "pendingTuning", rolled_back_from AS "rolledBackFrom", workflows,
    round(date_part('epoch', created_at) * 1000) AS "createdAtMs"
  FROM deployments WHERE environment_id = e.id`;

/**
 * The environments of the project `p`, as `EnvironmentState`. The test of `last.number` spares an environment that was
 * never deployed its four searches for a deployment.
 */
const ENVIRONMENT_STATES = `
  SELECT e.id, e.name, e.hosting, round(date_part('epoch', e.created_at) * 1000) AS "createdAtMs",
    s.escalation_size AS "escalationSize",
    json_build_object('minReplicas', e.min_replicas, 'maxReplicas', e.max_replicas, 'concurrency', e.concurrency,
      'drainGraceMs', e.drain_grace_ms, 'unsafeDrainGraceMs', e.unsafe_drain_grace_ms, 'spareWorker', e.spare_worker) AS settings,
    CASE WHEN e.legacy_cpu_millis IS NOT NULL
      THEN json_build_object('cpuMillis', e.legacy_cpu_millis, 'memoryMib', e.legacy_memory_mib) END AS "legacyResources",
    json_build_object('name', s.size_name, 'pinned', coalesce(s.pinned, false)) AS "ownSize",
    (SELECT coalesce(json_agg(json_build_object('cpuMillis', cpu_millis, 'memoryMib', memory_mib)), '[]')
     FROM reservations WHERE environment_id = e.id) AS "sideSizes",
    CASE WHEN last.number > 0 THEN (SELECT to_json(newest) FROM (
      ${DEPLOYMENTS} AND ended_at IS NULL AND status = 'rolling_out'
      ORDER BY number DESC LIMIT 1) newest) END AS "rollingOut",
    CASE WHEN last.number > 0 THEN (SELECT to_json(newest) FROM (
      ${DEPLOYMENTS} AND ended_at IS NULL AND status = 'active'
      ORDER BY number DESC LIMIT 1) newest) END AS active,
    CASE WHEN last.number > 0 THEN (SELECT to_json(newest) FROM (
      ${DEPLOYMENTS} AND activated_at IS NOT NULL
      ORDER BY number DESC LIMIT 1) newest) END AS "lastActive",
    CASE WHEN last.number > 0 THEN (SELECT to_json(newest) FROM (
      ${DEPLOYMENTS} AND status = 'stopped'
        AND NOT EXISTS (SELECT FROM deployments WHERE environment_id = e.id AND ended_at IS NULL)
      ORDER BY number DESC LIMIT 1) newest) END AS stopped,
    last.number AS "lastNumber"
  FROM environments e LEFT JOIN environment_size_settings s ON s.environment_id = e.id,
    LATERAL (SELECT coalesce(max(number), 0) AS number FROM deployments WHERE environment_id = e.id) last
  WHERE e.project_id = p.id AND e.deleted_at IS NULL`;

/**
 * Reads many projects and the catalogue in one statement, so that all of it is as of one moment. The subquery hides the number
 * of ids from PostgreSQL, which would otherwise plan the statement afresh for each short list.
 */
const PROJECT_STATES = new Statement<{ ids: readonly string[] }, ProjectStatesRow>(
  'project-states',
  `SELECT ${CATALOGUE_JSON} AS catalogue, coalesce(json_agg(state), '[]') AS projects FROM (
    SELECT p.id, p."orgId", p.org || '/' || p.slug AS name, p.quota, p."deletedAt" IS NOT NULL AS "isDeleted",
      (SELECT size_name FROM project_size_settings WHERE project_id = p.id) AS "defaultSizeName",
      (SELECT coalesce(json_agg(e ORDER BY id), '[]') FROM (${ENVIRONMENT_STATES}) e) AS environments
    FROM (${PROJECT_RECORDS} WHERE p.id = ANY((SELECT @ids::text[])::text[])) p) state`,
  { staysPrepared: true },
);

function statesById(rows: readonly ProjectStatesRow[]): Map<string, OwnedProjectState> {
  return new Map(
    rows.flatMap(({ catalogue, projects }) => projects.map((state) => [state.id, Object.assign(state, { catalogue })])),
  );
}

/** Reads projects outside any transaction, including deleted ones. */
export async function readProjectStates(
  hotPath: HotPath,
  ids: readonly string[],
): Promise<Map<string, OwnedProjectState>> {
  return statesById(await hotPath.run(PROJECT_STATES, { ids }));
}

export async function loadProjectState(db: Queries, { id }: Pick<ProjectRecord, 'id'>): Promise<ProjectState> {
  const state = statesById(await PROJECT_STATES.rows(db, { ids: [id] })).get(id);
  if (state === undefined) throw Problem.notFound(`The project ${id}`);
  return state;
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
    if (previous.escalationSize !== next.escalationSize) await saveEscalationSize(tx, next.id, next.escalationSize);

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
  { source, sizeUndo, pendingTuning, createdAtMs, ...fields }: Deployed,
  owners: { projectId: string; environmentId: string; createdBy: string },
): Promise<string> {
  const id = newId('dep');
  const undo = sizeUndo ? { from: { ...sizeUndo.from }, to: { ...sizeUndo.to } } : undefined;
  const tuning = pendingTuning ? { before: { ...pendingTuning.before }, after: { ...pendingTuning.after } } : undefined;
  await tx.deployment.create({
    data: {
      ...fields,
      ...owners,
      id,
      status: 'rolling_out',
      source: source ?? undefined,
      sizeUndo: undo,
      pendingTuning: tuning,
    },
  });
  return id;
}
