import { createReadStream } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type DeploymentError, formatDuration, startOf } from '@berthage/contracts';
import { findInstallId, insertInstall, inspectInstalled, readArtifact, recordSdkCanGrow } from '@berthage/deployments';
import { Database, newId, Problem, type Queries, type Rows, Settings } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import { judgeExit } from '@berthage/recovery';
import type { ArtifactSource, Runtime } from '@berthage/runtimes';
import { appendLogs, trimLogs } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { explainInstallFailure } from './explain-install-failure';
import { loadArtifact } from './installs.store';
import { shortLine, storableLines } from './log-text';
import { RUNTIME } from './runtime.token';

export const INSTALL_CPU_MILLIS = 1000;
/** The reason with which an install is aborted at its deadline. */
export const TIMED_OUT = 'timed out';
/** Enough to hold the cause of a failure, and the usage text or the stack that a package manager prints after it. */
const LINES_TO_EXPLAIN = 300;

/** Whose secrets an install gets, and in whose logs its output goes. */
export interface InstallRequester {
  environmentId: string;
  deploymentId: string | null;
}

export class InstallFailure extends Problem {
  constructor(
    message: string,
    readonly lastLogLines: string[] = [],
    readonly deploymentCode: DeploymentError['code'] = 'INSTALL_FAILED',
  ) {
    super('INVALID_STATE', message);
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

  /**
   * An artifact without `install` gets an empty one if its command names a program that the system lacks. That finds the
   * program among the artifact's own files, or fails the deployment before any worker is touched.
   */
  async isNeeded(db: Queries, artifactId: string): Promise<boolean> {
    const { install, command } = await loadArtifact(db, artifactId);
    const program = install === null ? startOf(command)?.program : undefined;
    if (install === null && !(program !== undefined && this.runtime.lacksProgram?.(program))) return false;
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
    let output: string[] = [];
    const writeLog = async (lines: readonly { text: string }[]): Promise<void> => {
      output = [...output, ...lines.map(({ text }) => shortLine(text, mask))].slice(-LINES_TO_EXPLAIN);
      await appendLogs(
        db,
        { id, environmentId, deploymentId },
        lines.flatMap((line) => storableLines(line.text, mask).map((text) => ({ stream: 'install', text }))),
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
      if (command !== '') await writeLog([{ text: `$ ${command.trim()}` }]);
      output = [];
      await runtime.prepare(sourceOf(db, artifact));
      const { projectId } = artifact;
      const limits = {
        size,
        maxResultBytes: settings.maxUnpackedBytes,
        maxResultFiles: settings.maxArtifactFiles,
        signal,
      };
      const report = await runtime.install({
        id,
        projectId,
        artifactId,
        command,
        workerCommand: artifact.command,
        secrets,
        resultFile,
        onLogs: writeLog,
        ...limits,
      });

      const lastLogLines = report.lastLogLines.map((line) => shortLine(line, mask));
      if (signal.reason === TIMED_OUT)
        throw new InstallFailure(
          `The install did not end within ${formatDuration(settings.installTimeoutMs)}.`,
          lastLogLines,
        );
      const { verdict, evidence } = judgeExit(report, { memoryMib, stopRequested: signal.aborted, draining: false });
      if (verdict === 'oom') throw new InstallFailure(`The install ran out of memory: ${evidence}.`, lastLogLines);
      if (report.exitCode !== 0 || report.interruption) {
        const { message, lines, code } = explainInstallFailure(evidence, output);
        throw new InstallFailure(message, lines, code);
      }

      const { sdkCanGrow } = await inspectInstalled(createReadStream(resultFile), settings);
      const store = async (tx: Queries): Promise<void> => {
        await insertInstall(tx, { id, artifactId, platform: runtime.platform }, resultFile);
        // The install may have brought another copy of the SDK.
        await recordSdkCanGrow(tx, artifactId, sdkCanGrow);
      };
      await this.database.uploads.transaction(store, { owner: projectId });
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  private async secretsFor({ installSecrets }: Rows.Artifact, environmentId: string): Promise<Record<string, string>> {
    const all = await this.secrets.variablesFor(this.database.queries, environmentId);
    const missing = installSecrets.find((name) => !Object.hasOwn(all, name));
    if (missing !== undefined)
      throw new InstallFailure(
        `The install needs the secret ${missing}, which is not set. Set it with "berthage secret set ${missing}".`,
      );
    return Object.fromEntries(Object.entries(all).filter(([name]) => installSecrets.includes(name)));
  }
}

export function sourceOf(db: Queries, { id, projectId }: Rows.Artifact): ArtifactSource {
  return { id, projectId, read: () => readArtifact(db, id) };
}
