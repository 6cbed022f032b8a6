import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type DeploymentError, formatDuration } from '@berthage/contracts';
import {
  failRollout,
  findInstallId,
  insertInstall,
  inspectInstalled,
  loadProjectState,
  readArtifact,
  readInstall,
} from '@berthage/deployments';
import { Database, isOutage, Jobs, Log, newId, Problem, type Queries, type Rows, Settings } from '@berthage/platform';
import { lockProject, Secrets } from '@berthage/projects';
import { judgeExit } from '@berthage/recovery';
import type { ArtifactSource, Runtime } from '@berthage/runtimes';
import { appendLogs, trimLogs } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { RUNTIME } from './runtime.token';

export const INSTALL_CPU_MILLIS = 1000;
const INSTALLS_AT_ONCE = 4;
const CHECK_EVERY_MS = 1000;
const TIMED_OUT = 'timed out';

/** Whose secrets an install gets, and in whose logs its output goes. */
interface Asker {
  environmentId: string;
  deploymentId: string | null;
}

class InstallFailure extends Problem {
  constructor(
    what: string,
    readonly lastLogLines: string[] = [],
  ) {
    super('INVALID_STATE', `The install ${what}.`);
  }
}

/** Runs an artifact's `install` once for this runtime's platform, and keeps the result for every environment. */
@Injectable()
export class Installs {
  private readonly running = new Map<string, { projectId: string; stop: AbortController; done: Promise<void> }>();
  private readonly awaitedRollouts = new Map<string, Promise<void>>();
  private isClosing = false;

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly jobs: Jobs,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  async isNeeded(db: Queries, artifactId: string): Promise<boolean> {
    if ((await db.artifact.count({ where: { id: artifactId, install: { not: null } } })) === 0) return false;
    return (await findInstallId(db, artifactId, this.runtime.platform)) === undefined;
  }

  /** What a worker of this artifact runs. Code that was rolled out on another platform is installed first. */
  async codeOf(artifact: Rows.Artifact, workerId: string): Promise<ArtifactSource> {
    const db = this.database.queries;
    if (artifact.install === null) return sourceOf(db, artifact);
    const id = await findInstallId(db, artifact.id, this.runtime.platform);
    if (id !== undefined) return { id, projectId: artifact.projectId, read: () => readInstall(db, id) };
    const asker = await db.worker.findUniqueOrThrow({ where: { id: workerId } });
    if (this.running.has(artifact.id) || this.hasRoom(artifact.projectId))
      await this.install(artifact.id, artifact.projectId, asker);
    else await Promise.race([...this.running.values()].map(({ done }) => done.catch(() => undefined)));
    return this.codeOf(artifact, workerId);
  }

  /** Fails the rollout if the install fails. With no room it does nothing, and the sweep asks again. */
  beginFor(projectId: string, artifactId: string, asker: Asker & { deploymentId: string }): void {
    const { environmentId, deploymentId } = asker;
    if (!this.hasRoom(projectId) || this.awaitedRollouts.has(deploymentId)) return;

    const settled = this.install(artifactId, projectId, asker)
      .catch(async (error: unknown) => {
        if (!(error instanceof InstallFailure)) throw error;
        await this.fail(projectId, asker, {
          code: 'INSTALL_FAILED',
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

  /** What is cut off here, the next controller begins again. */
  async close(): Promise<void> {
    this.isClosing = true;
    for (const { stop } of this.running.values()) stop.abort();
    await Promise.all(this.awaitedRollouts.values());
  }

  private hasRoom(projectId: string): boolean {
    const others = [...this.running.values()];
    return others.length < INSTALLS_AT_ONCE && !others.some((other) => other.projectId === projectId);
  }

  private install(artifactId: string, projectId: string, asker: Asker): Promise<void> {
    if (this.isClosing) return Promise.reject(new Error('The server is stopping'));
    const earlier = this.running.get(artifactId);
    if (earlier) return earlier.done;

    const stop = new AbortController();
    const deadline = setTimeout(() => stop.abort(TIMED_OUT), this.settings.installTimeoutMs);
    const check = setInterval(() => void this.stopIfUnwanted(asker, stop), CHECK_EVERY_MS);
    const done = this.runAndStore(artifactId, asker, stop.signal)
      .catch((error: unknown) => {
        if (this.isClosing) throw new Error('The server is stopping');
        if (error instanceof InstallFailure || isOutage(error)) throw error;
        throw new InstallFailure(
          `could not be completed: ${(error as Error).message.slice(0, 300).replace(/\.$/, '')}`,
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

  private async stopIfUnwanted({ deploymentId }: Asker, stop: AbortController): Promise<void> {
    const where = { id: deploymentId ?? '', endedAt: null };
    if ((await this.database.queries.deployment.count({ where }).catch(() => 1)) === 0) stop.abort();
  }

  private async runAndStore(
    artifactId: string,
    { environmentId, deploymentId }: Asker,
    signal: AbortSignal,
  ): Promise<void> {
    const db = this.database.queries;
    const { settings, runtime } = this;
    if (!(await this.isNeeded(db, artifactId))) return;
    const artifact = await db.artifact.findUniqueOrThrow({ where: { id: artifactId } });
    const secrets = await this.secretsFor(artifact, environmentId);
    const mask = await this.secrets.maskFor(db, environmentId);
    const id = newId('ins');
    const say = async (lines: readonly { text: string }[]): Promise<void> => {
      await appendLogs(
        db,
        { id, environmentId, deploymentId },
        lines.map(({ text }) => ({ stream: 'install', text: mask(text) })),
      );
      await trimLogs(db, environmentId, settings.maxLogLines);
    };

    const command = artifact.install ?? '';
    const memoryMib = Math.min(settings.installMemoryMib, runtime.maxWorkerMemoryMib ?? Infinity);
    const size = {
      name: null,
      label: 'Install',
      cpuMillis: INSTALL_CPU_MILLIS,
      memoryMib,
      memoryRequestMib: memoryMib,
      priceMicrosPerHour: null,
    };
    const folder = await mkdtemp(join(tmpdir(), 'berthage-install-'));
    const resultFile = join(folder, 'installed.tgz');
    try {
      await say([{ text: `$ ${command.trim()}` }]);
      await runtime.prepare(sourceOf(db, artifact));
      const { projectId } = artifact;
      const limits = { size, maxResultBytes: settings.maxUnpackedBytes, signal };
      const report = await runtime.install({
        id,
        projectId,
        artifactId,
        command,
        secrets,
        resultFile,
        onLogs: say,
        ...limits,
      });

      const lastLogLines = report.lastLogLines.map(mask);
      if (signal.reason === TIMED_OUT)
        throw new InstallFailure(`did not end within ${formatDuration(settings.installTimeoutMs)}`, lastLogLines);
      const { verdict, evidence } = judgeExit(report, { memoryMib, stopRequested: signal.aborted, draining: false });
      if (verdict === 'oom') throw new InstallFailure(`ran out of memory: ${evidence}`, lastLogLines);
      if (report.exitCode !== 0 || report.interruption) throw new InstallFailure(`failed: ${evidence}`, lastLogLines);

      await inspectInstalled(createReadStream(resultFile), settings);
      await this.database.transaction((tx) =>
        insertInstall(tx, { id, artifactId, platform: runtime.platform }, resultFile),
      );
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  private async secretsFor({ installSecrets }: Rows.Artifact, environmentId: string): Promise<Record<string, string>> {
    const all = await this.secrets.variablesFor(this.database.queries, environmentId);
    const missing = installSecrets.find((name) => !Object.hasOwn(all, name));
    if (missing !== undefined)
      throw new InstallFailure(
        `needs the secret ${missing}, which is not set. Set it with "berthage secret set ${missing}"`,
      );
    return Object.fromEntries(Object.entries(all).filter(([name]) => installSecrets.includes(name)));
  }

  private fail(projectId: string, { environmentId, deploymentId }: Asker, error: DeploymentError): Promise<void> {
    return this.database.transaction(async (tx) => {
      const record = await lockProject(tx, projectId);
      const project = record && (await loadProjectState(tx, record));
      if (project?.environments.some(({ rollingOut }) => rollingOut?.id === deploymentId))
        await failRollout(tx, project, environmentId, error);
    });
  }
}

function sourceOf(db: Queries, { id, projectId }: Rows.Artifact): ArtifactSource {
  return { id, projectId, read: () => readArtifact(db, id) };
}
