import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { formatDuration } from '@berthage/contracts';
import { findInstallId, insertInstall, inspectInstalled, readArtifact } from '@berthage/deployments';
import { Database, newId, Problem, type Queries, type Rows, Settings } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import { judgeExit } from '@berthage/recovery';
import type { ArtifactSource, Runtime } from '@berthage/runtimes';
import { appendLogs, trimLogs } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { hasInstallCommand, loadArtifact } from './installs.store';
import { RUNTIME } from './runtime.token';

export const INSTALL_CPU_MILLIS = 1000;
/** The reason with which an install is aborted at its deadline. */
export const TIMED_OUT = 'timed out';

/** Whose secrets an install gets, and in whose logs its output goes. */
export interface InstallRequester {
  environmentId: string;
  deploymentId: string | null;
}

export class InstallFailure extends Problem {
  constructor(
    what: string,
    readonly lastLogLines: string[] = [],
  ) {
    super('INVALID_STATE', `The install ${what}.`);
  }
}

/** Runs one artifact's `install`, and keeps the result for every environment. */
@Injectable()
export class Installer {
  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly settings: Settings,
  ) {}

  async isNeeded(db: Queries, artifactId: string): Promise<boolean> {
    if (!(await hasInstallCommand(db, artifactId))) return false;
    return (await findInstallId(db, artifactId, this.runtime.platform)) === undefined;
  }

  async runAndStore(
    artifactId: string,
    { environmentId, deploymentId }: InstallRequester,
    signal: AbortSignal,
  ): Promise<void> {
    const db = this.database.queries;
    const { settings, runtime } = this;
    if (!(await this.isNeeded(db, artifactId))) return;
    const artifact = await loadArtifact(db, artifactId);
    const secrets = await this.secretsFor(artifact, environmentId);
    const mask = await this.secrets.maskFor(db, environmentId);
    const id = newId('ins');
    const writeLog = async (lines: readonly { text: string }[]): Promise<void> => {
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
      await writeLog([{ text: `$ ${command.trim()}` }]);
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
        onLogs: writeLog,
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
}

export function sourceOf(db: Queries, { id, projectId }: Rows.Artifact): ArtifactSource {
  return { id, projectId, read: () => readArtifact(db, id) };
}
