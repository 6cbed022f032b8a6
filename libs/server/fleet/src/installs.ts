import type { DeploymentError } from '@berthage/contracts';
import { failRollout, findInstallId, loadProjectState, readInstall } from '@berthage/deployments';
import { Database, isOutage, Jobs, Log, type Rows, Settings } from '@berthage/platform';
import { lockProject } from '@berthage/projects';
import type { ArtifactSource, Runtime } from '@berthage/runtimes';
import { Inject, Injectable } from '@nestjs/common';
import { type InstallRequester, InstallFailure, Installer, sourceOf, TIMED_OUT } from './installer';
import { isDeploymentLive, loadWorkerOwner } from './installs.store';
import { RUNTIME } from './runtime.token';

const INSTALLS_AT_ONCE = 4;
const CHECK_EVERY_MS = 1000;

/** Decides when an artifact is installed: once for this runtime's platform, a few at a time, and one for each project. */
@Injectable()
export class Installs {
  private readonly running = new Map<string, { projectId: string; stop: AbortController; done: Promise<void> }>();
  private readonly awaitedRollouts = new Map<string, Promise<void>>();
  private isClosing = false;

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly installer: Installer,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  /** What a worker of this artifact runs. Code that was rolled out on another platform is installed first. */
  async codeOf(artifact: Rows.Artifact, workerId: string): Promise<ArtifactSource> {
    const db = this.database.queries;
    if (artifact.install === null) return sourceOf(db, artifact);
    const id = await findInstallId(db, artifact.id, this.runtime.platform);
    if (id !== undefined) return { id, projectId: artifact.projectId, read: () => readInstall(db, id) };
    const requester = await loadWorkerOwner(db, workerId);
    if (this.running.has(artifact.id) || this.hasRoom(artifact.projectId))
      await this.install(artifact.id, artifact.projectId, requester);
    else await Promise.race([...this.running.values()].map(({ done }) => done.catch(() => undefined)));
    return this.codeOf(artifact, workerId);
  }

  /** Fails the rollout if the install fails. With no room it does nothing, and the next reconcile asks again. */
  beginFor(projectId: string, artifactId: string, requester: InstallRequester & { deploymentId: string }): void {
    const { environmentId, deploymentId } = requester;
    if (!this.hasRoom(projectId) || this.awaitedRollouts.has(deploymentId)) return;

    const settled = this.install(artifactId, projectId, requester)
      .catch(async (error: unknown) => {
        if (!(error instanceof InstallFailure)) throw error;
        await this.fail(projectId, requester, {
          code: error.deploymentCode,
          message: error.message,
          lastLogLines: error.lastLogLines,
        });
      })
      .then(() => this.jobs.enqueue('reconcile-environment', environmentId))
      .catch((error: unknown) => {
        if (!this.isClosing) this.log.failure('An install failed', error, { deploymentId });
      })
      .finally(() => this.awaitedRollouts.delete(deploymentId));
    this.awaitedRollouts.set(deploymentId, settled);
  }

  /** Aborts the installs in progress. The next controller begins them again. */
  async close(): Promise<void> {
    this.isClosing = true;
    for (const { stop } of this.running.values()) stop.abort();
    await Promise.all(this.awaitedRollouts.values());
  }

  private hasRoom(projectId: string): boolean {
    const others = [...this.running.values()];
    return others.length < INSTALLS_AT_ONCE && !others.some((other) => other.projectId === projectId);
  }

  private install(artifactId: string, projectId: string, requester: InstallRequester): Promise<void> {
    if (this.isClosing) return Promise.reject(new Error('The server is stopping'));
    const earlier = this.running.get(artifactId);
    if (earlier) return earlier.done;

    const stop = new AbortController();
    const deadline = setTimeout(() => stop.abort(TIMED_OUT), this.settings.installTimeoutMs);
    const check = setInterval(() => void this.abortIfDeploymentEnded(requester, stop), CHECK_EVERY_MS);
    const done = this.installer
      .runAndStore(artifactId, requester, stop.signal)
      .catch((error: unknown) => {
        if (this.isClosing) throw new Error('The server is stopping');
        if (error instanceof InstallFailure || isOutage(error)) throw error;
        throw new InstallFailure(
          `The install could not be completed: ${(error as Error).message.slice(0, 300).replace(/\.$/, '')}.`,
        );
      })
      .finally(() => {
        clearTimeout(deadline);
        clearInterval(check);
        this.running.delete(artifactId);
      });
    this.running.set(artifactId, { projectId, stop, done });
    return done;
  }

  private async abortIfDeploymentEnded({ deploymentId }: InstallRequester, stop: AbortController): Promise<void> {
    if (!(await isDeploymentLive(this.database.queries, deploymentId).catch(() => true))) stop.abort();
  }

  private fail(
    projectId: string,
    { environmentId, deploymentId }: InstallRequester,
    error: DeploymentError,
  ): Promise<void> {
    return this.database.transaction(async (tx) => {
      const record = await lockProject(tx, projectId);
      const project = record && (await loadProjectState(tx, record));
      if (project?.environments.some(({ rollingOut }) => rollingOut?.id === deploymentId))
        await failRollout(tx, project, environmentId, error);
    });
  }
}
