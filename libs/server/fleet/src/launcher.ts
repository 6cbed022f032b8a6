import type { Resources, Size } from '@berthage/contracts';
import { Database, isOutage, Log, Problem, Settings } from '@berthage/platform';
import { Secrets } from '@berthage/projects';
import { logKeyOf, type Runtime, StartRefused } from '@berthage/runtimes';
import { markLaunched, recordProcess } from '@berthage/workers';
import { Inject, Injectable } from '@nestjs/common';
import { setMaxListeners } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { Exits } from './exits.service';
import { INSTALL_CPU_MILLIS } from './installer';
import { Installs } from './installs';
import { loadArtifact } from './installs.store';
import { REFUSED } from './planner/start-failures';
import { RUNTIME } from './runtime.token';

const OUTAGE_RETRY_MS = 500;

export interface Launch {
  workerId: string;
  projectId: string;
  environmentId: string;
  artifactId: string;
  size: Size;
  ceilingMib: number | undefined;
  token: string;
  evictionGraceMs: number;
  /** What the project's workers may take together. */
  allowed: Resources;
}

/** What a runtime that keeps count too must allow a project, which is room for an install beside its workers. */
export function projectLimitOf(allowed: Resources, { installMemoryMib }: Settings): Resources {
  return { cpuMillis: allowed.cpuMillis + INSTALL_CPU_MILLIS, memoryMib: allowed.memoryMib + installMemoryMib };
}

/** Starts the workers whose rows have been committed. It works in the background, so that a large artifact holds up no job. */
@Injectable()
export class Launcher {
  /** Where workers reach the api role. */
  apiUrl = '';
  private readonly launching = new Map<string, Promise<void>>();
  private readonly closing = new AbortController();

  constructor(
    @Inject(RUNTIME) private readonly runtime: Runtime,
    private readonly database: Database,
    private readonly secrets: Secrets,
    private readonly installs: Installs,
    private readonly exits: Exits,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {
    // Every start in progress listens to this signal, and Node would warn of a leak at more than ten.
    setMaxListeners(0, this.closing.signal);
  }

  launch(launch: Launch): void {
    const { workerId } = launch;
    const done = this.start(launch)
      .catch(async (error: unknown) => {
        if (error instanceof StartRefused)
          return this.exits.giveUp(workerId, REFUSED + error.message.slice(0, 1000).replace(/\.$/, ''));
        if (!(error instanceof Problem) && !this.closing.signal.aborted)
          this.log.failure('Starting a worker failed', error, { workerId });
        await this.exits.giveUp(workerId, `it could not be started (${(error as Error).message.slice(0, 300)})`);
      })
      .catch(() => undefined)
      .finally(() => this.launching.delete(workerId));
    this.launching.set(workerId, done);
  }

  isLaunching(workerId: string): boolean {
    return this.launching.has(workerId);
  }

  async close(): Promise<void> {
    this.closing.abort();
    await Promise.all(this.launching.values());
  }

  private async start(launch: Launch): Promise<void> {
    const { workerId, projectId, environmentId, artifactId, size, ceilingMib, token, evictionGraceMs, allowed } =
      launch;
    const db = this.database.queries;
    const artifact = await this.retryDuringOutage(() => loadArtifact(db, artifactId));
    const code = await this.retryDuringOutage(() => this.installs.codeOf(artifact, workerId));
    const image = artifact.image ?? undefined;
    if (image === undefined) await this.retryDuringOutage(() => this.runtime.prepare(code));
    await this.retryDuringOutage(() => markLaunched(db, workerId));

    const env = {
      BERTHAGE_URL: this.settings.workerApiUrl ?? this.apiUrl,
      BERTHAGE_WORKER_TOKEN: token,
      BERTHAGE_WORKER_ID: workerId,
      BERTHAGE_LOG_KEY: logKeyOf(workerId),
      BERTHAGE_MEMORY_MIB: String(size.memoryMib),
    };
    const secrets = await this.retryDuringOutage(() => this.secrets.variablesFor(db, environmentId));
    const spec = { id: workerId, projectId, artifactId: code.id, command: artifact.command, size, env, secrets };
    const projectLimit = projectLimitOf(allowed, this.settings);
    const { signal } = this.closing;
    const started = await this.runtime.start({ ...spec, image, ceilingMib, projectLimit, evictionGraceMs, signal });
    await this.retryDuringOutage(() => recordProcess(db, workerId, started));
  }

  /** An outage of the database is no fault of the deployment's, and must not count against it. */
  private async retryDuringOutage<Result>(work: () => Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        return await work();
      } catch (error) {
        if (this.closing.signal.aborted || !isOutage(error)) throw error;
        await pause(OUTAGE_RETRY_MS);
      }
    }
  }
}
