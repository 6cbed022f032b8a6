import { createReadStream, createWriteStream, statSync } from 'node:fs';
import { finished } from 'node:stream/promises';
import { setTimeout as pause } from 'node:timers/promises';
import { formatDuration, GROW_ON_REPORT_SHARE, type Resources, type Size } from '@berthage/contracts';
import { INSTALL_VARIABLES, installScriptInputs } from '../install-script';
import { memoryVariables } from '../memory-variables';
import {
  type ArtifactSource,
  type ExitReport,
  type InstallSpec,
  type LogSink,
  type MemoryListener,
  type ProjectPicker,
  type ResizeResult,
  type Runtime,
  type ScratchListener,
  type StartedWorker,
  StartRefused,
  type StoredUntil,
  type WorkerMemory,
  type WorkerSpec,
} from '../runtime';
import { ScratchGuard } from '../scratch-guard';
import { threadPoolVariables } from '../thread-pools';
import { Bundles } from './bundles';
import { Container } from './container';
import { type Engine, type Progress, ResizeRefused, type Warn } from './engine';
import { withDeadline } from './keep-watching';
import { CONTAINER_INSTALL_SCRIPT, END_INSTALL, receiveBundle, sendInstalled, workerScript } from './scripts';

const LOOK_EVERY_MS = 50;
const RETRY_STOPS_EVERY_MS = 1000;
/** A node that has lost its network never reports the end. The worker's token dies with its row, so it can do no harm. */
const STOP_UNANSWERED_MS = 60_000;

export interface ContainerRuntimeOptions {
  bundlesDir: string;
  /** What a source bundle runs on. */
  workerImage: string;
  startTimeoutMs: number;
  scratchMib: number;
  warn: Warn;
}

const lost = (evidence: string): Progress => ({
  phase: 'ended',
  ending: { exitCode: null, kernelKill: 'none', interruption: { verdict: 'lost', evidence } },
});

/** Runs workers as containers. The engine is its only memory, so any controller can adopt them. */
export class ContainerRuntime implements Runtime {
  readonly id: string;
  readonly bootLines: readonly string[];
  readonly maxWorkerMemoryMib: number | null;
  readonly platform: string;
  readonly growsAtShare = GROW_ON_REPORT_SHARE;
  /** A container cannot be held still while its limit falls, and would be killed if it allocated just then. */
  readonly canShrink = false;
  private readonly bundles: Bundles;
  private readonly scratch: ScratchGuard;
  private readonly containers = new Map<string, Container>();
  /** They run as containers that only `install` knows of. The next server takes one that is left for an orphan. */
  private readonly installs = new Set<string>();
  private readonly retrier = setInterval(() => this.retryStops(), RETRY_STOPS_EVERY_MS).unref();
  private onResize: MemoryListener | undefined;
  private onExit: (workerId: string) => void = () => undefined;

  constructor(
    private readonly engine: Engine,
    private readonly options: ContainerRuntimeOptions,
  ) {
    this.id = engine.id;
    this.bootLines = [...engine.bootLines, `Bundles run on the image ${options.workerImage}`];
    this.maxWorkerMemoryMib = engine.maxWorkerMemoryMib;
    this.platform = `linux-${engine.architecture} ${options.workerImage}`;
    this.bundles = new Bundles(options.bundlesDir);
    this.scratch = new ScratchGuard({
      limitMib: options.scratchMib,
      everyMs: engine.scratchEveryMs,
      measure: () => {
        const running = [...this.containers.values()].filter(({ progress }) => progress.phase === 'running');
        return engine.measureScratch(running.map(({ id }) => id));
      },
      interrupt: (id, interruption) => {
        const container = this.containers.get(id);
        if (container) container.interruption ??= interruption;
        this.stop(id, 0);
      },
    });
  }

  async adopt(): Promise<void> {
    const { containers, engine } = this;
    const gone = (id: string): void => this.advance(containers.get(id), lost('its container was removed'));
    await engine.watch({
      changed: (id, memoryMib, progress) => {
        if (!containers.has(id))
          containers.set(id, Object.assign(new Container(id, memoryMib, engine), { createdAt: Date.now() }));
        const container = containers.get(id) as Container;
        const hasNews = memoryMib > container.memoryMib || obstacleIn(progress) !== obstacleIn(container.progress);
        container.memoryMib = Math.max(container.memoryMib, memoryMib);
        this.advance(container, progress);
        if (hasNews) void this.onResize?.(id);
      },
      gone,
      listed(ids, beganAt) {
        for (const { id, createdAt } of containers.values()) if (createdAt < beganAt && !ids.has(id)) gone(id);
      },
    });
  }

  sharedMemory(): undefined {
    return undefined;
  }

  prepare(artifact: ArtifactSource): Promise<void> {
    return this.bundles.fetch(artifact);
  }

  async install(spec: InstallSpec): Promise<ExitReport> {
    const { id, signal, resultFile, maxResultBytes, onLogs } = spec;
    this.installs.add(id);
    try {
      const env = { ...INSTALL_VARIABLES, ...installScriptInputs(spec) };
      const container = await this.launch({ ...spec, env }, CONTAINER_INSTALL_SCRIPT);
      const taking = new AbortController();
      const taken = this.takeInstalled(container, resultFile, maxResultBytes, taking.signal);
      try {
        for (; container.exit === undefined; await pause(LOOK_EVERY_MS)) {
          if (signal.aborted) this.stop(id, 0);
          await container.collectLogs(onLogs);
        }
      } finally {
        taking.abort();
        await taken;
      }
      await container.collectLogs(onLogs);
      return container.exit;
    } finally {
      await this.remove(id);
      this.installs.delete(id);
    }
  }

  async start(spec: WorkerSpec): Promise<StartedWorker> {
    await this.launch(spec, spec.image === undefined ? workerScript(spec.command) : undefined);
    return { enforcement: this.engine.name, pid: null };
  }

  stop(workerId: string, graceMs: number): void {
    const container = this.containers.get(workerId);
    if (container === undefined || (container.stopping?.graceMs ?? Infinity) <= graceMs) return;
    container.stopping = { graceMs, since: Date.now(), isSent: false };
    this.sendStop(container);
  }

  list(): string[] {
    return [...this.containers.keys()].filter((id) => !this.installs.has(id));
  }

  exitOf(workerId: string): ExitReport | undefined {
    return this.containers.get(workerId)?.exit;
  }

  watchExits(listener: (workerId: string) => void): void {
    this.onExit = listener;
  }

  watchScratch(listener: ScratchListener): void {
    void this.scratch.watch(listener);
  }

  watchMemory(listener: MemoryListener): void {
    this.onResize = listener;
  }

  memoryOf(workerId: string): WorkerMemory | undefined {
    const container = this.containers.get(workerId);
    return container && { limitMib: container.memoryMib, usedMib: null };
  }

  async resize(workerId: string, size: Size, projectLimit: Resources): Promise<ResizeResult> {
    const container = this.containers.get(workerId);
    if (container === undefined) return { isApplied: false, obstacle: undefined, isFinal: false };
    try {
      await this.engine.grow(workerId, size, projectLimit);
    } catch (error) {
      if (error instanceof ResizeRefused) return { isApplied: false, obstacle: error.message, isFinal: true };
      throw error;
    }
    if (container.memoryMib >= size.memoryMib) return { isApplied: true };
    return { isApplied: false, obstacle: obstacleIn(container.progress), isFinal: false };
  }

  async collectLogs(workerId: string, sink: LogSink, storedUntil?: StoredUntil): Promise<void> {
    await this.containers.get(workerId)?.collectLogs(sink, storedUntil);
  }

  async remove(workerId: string): Promise<void> {
    await this.engine.remove(workerId);
    this.containers.delete(workerId);
    this.scratch.forget(workerId);
  }

  async removeProjectsBut(keep: ProjectPicker): Promise<void> {
    await this.engine.removeProjectsBut?.(keep);
  }

  async close({ removeWorkers }: { removeWorkers: boolean }): Promise<void> {
    clearInterval(this.retrier);
    this.scratch.close();
    this.onResize = undefined;
    this.onExit = () => undefined;
    try {
      if (removeWorkers) await Promise.all(this.list().map((id) => this.remove(id)));
    } finally {
      this.engine.close();
    }
  }

  /** Resolves once the container has its code, or has ended. */
  private async launch(spec: WorkerSpec, script: string | undefined): Promise<Container> {
    const { id, projectId, projectLimit, evictionGraceMs, size, image = this.options.workerImage } = spec;
    const { startTimeoutMs } = this.options;
    const container = new Container(id, size.memoryMib, this.engine);
    const env = {
      LANG: 'C.UTF-8',
      ...memoryVariables(spec),
      ...threadPoolVariables(size, spec.secrets),
      PYTHONUNBUFFERED: '1',
      BERTHAGE_CGROUP_DIR: '/sys/fs/cgroup',
      BERTHAGE_CPU_CGROUP_DIR: '/sys/fs/cgroup',
      ...spec.secrets,
      ...spec.env,
    };
    this.containers.set(id, container);

    await withDeadline(spec.signal, startTimeoutMs, async (signal) => {
      try {
        await this.engine.create({ id, projectId, projectLimit, evictionGraceMs, image, script, env, size }, signal);
        container.createdAt = Date.now();
        await leavesPending(container, signal);
        if (script !== undefined) await this.deliver(container, spec.artifactId, signal);
      } catch (error) {
        container.createdAt = Math.min(container.createdAt, Date.now());
        if (!signal.aborted || spec.signal.aborted) throw error;
        const { progress } = container;
        const pendingFor = progress.phase === 'pending' ? progress.obstacle : undefined;
        const obstacle = error instanceof StartRefused ? error.message : pendingFor;
        throw new StartRefused(
          `${obstacle ?? 'its container did not start'} (after ${formatDuration(startTimeoutMs)})`,
        );
      }
    });
    return container;
  }

  private async deliver(container: Container, artifactId: string, signal: AbortSignal): Promise<void> {
    if (!isWanted(container)) return;
    const file = this.bundles.fileOf(artifactId);
    const [script, stdin] = [receiveBundle(statSync(file).size), createReadStream(file)];
    const failure = await this.engine.exec(container.id, { script, stdin, signal }).then(
      (succeeded) => (succeeded ? undefined : new Error('its code could not be unpacked')),
      (error: unknown) => error as Error,
    );
    stdin.destroy();
    if (failure !== undefined && isWanted(container)) throw failure;
  }

  /** Without a whole result the container is killed, so that the install fails. */
  private async takeInstalled({ id }: Container, file: string, maxBytes: number, signal: AbortSignal): Promise<void> {
    const stdout = createWriteStream(file);
    const written = finished(stdout).then(
      () => true,
      () => false,
    );
    const sent = await this.engine.exec(id, { script: sendInstalled(maxBytes + 1), stdout, signal }).catch(() => false);
    stdout.end();
    // The container ends under this exec, which can then look as if it had failed.
    if (sent && (await written)) await this.engine.exec(id, { script: END_INSTALL, signal }).catch(() => undefined);
    else if (!signal.aborted) this.stop(id, 0);
  }

  private advance(container: Container | undefined, progress: Progress): void {
    if (container === undefined || container.progress.phase === 'ended') return;
    if (progress.phase !== 'ended') container.progress = progress;
    else
      void container.conclude(progress.ending).then(() => {
        if (!this.installs.has(container.id)) this.onExit(container.id);
      });
  }

  private sendStop(container: Container): void {
    const { id, stopping, createdAt, progress } = container;
    if (stopping?.isSent !== false || createdAt === Infinity || progress.phase === 'ended') return;
    stopping.isSent = true;
    this.engine.stop(id, stopping.graceMs).catch((error: unknown) => {
      stopping.isSent = false;
      this.options.warn('Stopping a worker failed, and will be tried again', {
        workerId: id,
        reason: (error as Error).message,
      });
    });
  }

  private retryStops(): void {
    for (const container of this.containers.values()) {
      const { stopping } = container;
      this.sendStop(container);
      if (stopping && Date.now() > stopping.since + stopping.graceMs + STOP_UNANSWERED_MS)
        this.advance(container, lost('its node did not answer'));
    }
  }
}

function obstacleIn(progress: Progress): string | undefined {
  return progress.phase === 'running' ? progress.resizeObstacle : undefined;
}

function isWanted({ progress, stopping }: Container): boolean {
  return progress.phase !== 'ended' && stopping === undefined;
}

async function leavesPending(container: Container, signal: AbortSignal): Promise<void> {
  while (container.progress.phase === 'pending' && isWanted(container)) {
    if (container.progress.isFinal) throw new StartRefused(container.progress.obstacle);
    await pause(LOOK_EVERY_MS, undefined, { signal });
  }
}
