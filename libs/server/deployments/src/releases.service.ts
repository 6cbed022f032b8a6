import type { BodyOf, ChangeReport, Deployment, DeploymentSource, DrainGraces } from '@berthage/contracts';
import { Problem, type Queries } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { isArtifactOf } from './artifacts/artifacts.store';
import { type ChangeRequest, Changes } from './changes.service';
import { findDeployment, findRollbackTarget, NO_WORKERS_YET, toDeployment } from './deployments.store';
import { type Change, deployed, type Release } from './planning/transition';
import { environmentIn, type ProjectState } from './project-state';

export interface Released {
  answer: Deployment | ChangeReport;
  etag: string;
}

/** Deploy, promote and roll back differ only in how they find their artifact. */
@Injectable()
export class Releases {
  constructor(private readonly changes: Changes) {}

  deploy(request: ChangeRequest, environment: string, body: BodyOf<'deploy'>): Promise<Released> {
    const { artifactId, source = null, drainGraceMs, unsafeDrainGraceMs, ...settings } = body;
    return this.release(request, async (tx, state) => {
      if (!(await isArtifactOf(tx, state.id, artifactId))) throw Problem.notFound(`The artifact ${artifactId}`);
      return {
        kind: 'deploy',
        environment,
        settings,
        release: { reason: 'deploy', artifactId, source, drainGraceMs, unsafeDrainGraceMs },
      };
    });
  }

  promote(
    request: ChangeRequest,
    environment: string,
    { deploymentId, ...graces }: BodyOf<'promote'>,
  ): Promise<Released> {
    return this.release(request, async (tx, state) => {
      const release = await releaseOf(tx, state, deploymentId, 'promote', graces);
      return { kind: 'deploy', environment, settings: {}, release };
    });
  }

  async rollBack(
    request: ChangeRequest,
    environment: string,
    { deploymentId, ...graces }: BodyOf<'rollBack'>,
  ): Promise<Released> {
    let targetId = deploymentId;
    const { answer, etag } = await this.release(request, async (tx, state) => {
      const from = environmentIn(state, environment);
      const { artifactId } = deployed(from);
      targetId = deploymentId ?? (await findRollbackTarget(tx, from.id, artifactId));
      if (targetId === undefined)
        throw new Problem('INVALID_STATE', `${environment} has no earlier code to roll back to.`);
      const release = await releaseOf(tx, state, targetId, 'rollback', graces);
      const rolledBackFrom = release.artifactId === artifactId ? null : artifactId;
      return { kind: 'deploy', environment, settings: {}, release: { ...release, rolledBackFrom } };
    });
    return { answer: request.dryRun ? { ...answer, codeFrom: targetId } : answer, etag };
  }

  private release(
    request: ChangeRequest,
    wanted: (tx: Queries, state: ProjectState) => Promise<Change>,
  ): Promise<Released> {
    return this.changes.apply(request, wanted, async ({ report, etag }, tx) => {
      const created = await findDeployment(tx, report.changes[0]?.deploymentId ?? '');
      return { answer: created ? toDeployment(created, NO_WORKERS_YET) : report, etag };
    });
  }
}

async function releaseOf(
  tx: Queries,
  state: ProjectState,
  deploymentId: string,
  reason: 'promote' | 'rollback',
  graces: Partial<DrainGraces>,
): Promise<Release> {
  const deployment = await findDeployment(tx, deploymentId);
  if (deployment?.projectId !== state.id) throw Problem.notFound(`The deployment ${deploymentId}`);
  return { reason, artifactId: deployment.artifactId, source: deployment.source as DeploymentSource | null, ...graces };
}
