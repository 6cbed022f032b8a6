import type { Queries, Rows } from '@berthage/platform';

export function loadArtifact(db: Queries, id: string): Promise<Rows.Artifact> {
  return db.artifact.findUniqueOrThrow({ where: { id } });
}

export function loadWorkerOwner(
  db: Queries,
  workerId: string,
): Promise<Pick<Rows.Worker, 'environmentId' | 'deploymentId'>> {
  return db.worker.findUniqueOrThrow({ where: { id: workerId }, select: { environmentId: true, deploymentId: true } });
}

export async function isDeploymentLive(db: Queries, id: string | null): Promise<boolean> {
  return id !== null && (await db.deployment.count({ where: { id, endedAt: null } })) > 0;
}
