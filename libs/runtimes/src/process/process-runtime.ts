import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import type { ConfinementGap, Size } from '@berthage/contracts';
import { INSTALL_FOLDER, INSTALL_RESULT, INSTALL_SCRIPT, installScriptInputs } from '../install-script';
import type {
  ArtifactSource,
  ExitReport,
  InstallSpec,
  LogSink,
  MemoryListener,
  ResizeResult,
  Runtime,
  ScratchListener,
  SharedMemory,
  StartedWorker,
  WorkerMemory,
  WorkerSpec,
} from '../runtime';
import { ScratchGuard } from '../scratch-guard';
import { openPool } from './cgroups/open-pool';
import { Pool, removeFormerPool } from './cgroups/pool';
import { workingSetIn } from './cgroups/worker-cgroup';
import { Confinement } from './confinement';
import { copyTenantFile, loadJson, MIB, removeTenantFolder, saveJson } from './files';
import { FREEZE_AT_SHARE } from './growth/limit-watch';
import { MemoryGuard } from './growth/memory-guard';
import { bootLinesOf, type HostFacts, hostFactsOf } from './host-facts';
import { launchSupervisor } from './launch';
import { NeighbourGuard } from './neighbour-guard';
import { findProcess } from './process-table';
import { measureFolders } from './scratch';
import { Toolchain } from './toolchain';
import { WorkFolder } from './work-folder';
import { workerLaunch } from './worker-launch';
import { NEVER_LAUNCHED, type WorkerFacts, WorkerProcess } from './worker-process';

const POLL_MS = 50;
const LAST_PROCESS_POLL_MS = 3;
const SCRATCH_EVERY_MS = 1000;
const INSTALL_LOGS_EVERY_MS = 100;
const REMOVE_TIMEOUT_MS = 60_000;

export interface ProcessRuntimeOptions {
  dataDir: string;
  enforcement: 'auto' | 'watchdog';
  sandbox: 'auto' | 'none';
  poolMemoryMib: number | undefined;
  firstWorkerUid: number;
  maxWorkerProcesses: number;
  scratchMib: number;
}

/** Runs workers as processes of this host. It adopts those that an earlier server with the same data folder left. */
export class ProcessRuntime implements Runtime {
  readonly id: string;
  readonly bootLines: readonly string[];
  readonly host: HostFacts;
  readonly growsAtShare = FREEZE_AT_SHARE;
  readonly canShrink = true;
  private readonly confinement: Confinement;
  private readonly folder: WorkFolder;
  private readonly toolchain: Toolchain;
  private readonly pool: Pool | undefined;
  private readonly guard: NeighbourGuard;
  private readonly scratch: ScratchGuard;
  private readonly workers = new Map<string, WorkerProcess>();
  /** They run as workers that only `install` knows of. The next server takes one that is left for an orphan. */
  private readonly installs = new Set<string>();
  /** It runs only while there are workers, so that a server whose runs all wait can sleep. */
  private poller: NodeJS.Timeout | undefined;
  private memoryGuard: MemoryGuard | undefined;
  private onExit: (workerId: string) => void = () => undefined;

  constructor(private readonly options: ProcessRuntimeOptions) {
    this.confinement = Confinement.detect(options.firstWorkerUid, options.sandbox === 'auto');
    this.folder = new WorkFolder(options.dataDir, this.confinement, options.firstWorkerUid);
    this.toolchain = new Toolchain(this.folder.bin, this.confinement);
    this.id = this.folder.id;

    const pool =
      options.enforcement === 'watchdog' ? 'as BERTHAGE_ENFORCEMENT asks' : openPool(this.id, options.poolMemoryMib);
    this.pool = pool instanceof Pool ? pool : undefined;
    this.guard = new NeighbourGuard(this.pool);
    this.scratch = new ScratchGuard({
      limitMib: options.scratchMib,
      everyMs: SCRATCH_EVERY_MS,
      measure: () => this.measureScratch(),
      interrupt: (id, interruption) => this.workers.get(id)?.interrupt(interruption),
    });
    this.host = hostFactsOf(pool, this.confinement, POLL_MS);
    this.bootLines = bootLinesOf(this.host);

    for (const id of this.folder.workerIds()) {
      const facts = loadJson(join(this.folder.workerFolder(id), 'facts.json')) as WorkerFacts | undefined;
      this.watch(id, new WorkerProcess(this.folder.workerFolder(id), facts ?? NEVER_LAUNCHED));
    }
  }

  get platform(): string {
    return this.toolchain.platform;
  }

  get confinementGap(): ConfinementGap | undefined {
    return this.confinement.gap;
  }

  get maxWorkerMemoryMib(): number | null {
    return this.poolMib(this.pool?.stallsAtBytes ?? this.pool?.limit.hardBytes);
  }

  sharedMemory(): SharedMemory | undefined {
    this.pool?.refreshLimit();
    const limit = this.pool?.limit;
    const limitMib = this.poolMib(limit?.hardBytes && (limit.softBytes ?? limit.hardBytes));
    if (limitMib === null) return undefined;
    const workers = this.live().map(([workerId, { workingSetBytes, facts }]) => ({
      workerId,
      memoryMib: Math.ceil(workingSetBytes / MIB),
      ...(facts.grownToMib !== undefined && { grownToMib: facts.grownToMib }),
    }));
    return { limitMib, usedMib: workers.reduce((total, { memoryMib }) => total + memoryMib, 0), workers };
  }

  prepare(artifact: ArtifactSource): Promise<void> {
    return this.folder.unpack(artifact);
  }

  lacksProgram(name: string): boolean {
    return this.toolchain.lacks(name);
  }

  async install(spec: InstallSpec): Promise<ExitReport> {
    const { id, signal, resultFile, maxResultBytes, onLogs } = spec;
    const home = this.folder.scratchFolder(id);
    const env = {
      ...this.toolchain.variablesFor(join(home, INSTALL_FOLDER)),
      ...(await this.toolchain.readyToInstall()),
      ...installScriptInputs(spec),
    };
    this.installs.add(id);
    try {
      await this.start({ ...spec, command: INSTALL_SCRIPT, env });
      let exit: ExitReport | undefined;
      while (exit === undefined) {
        await pause(INSTALL_LOGS_EVERY_MS);
        if (signal.aborted) this.stop(id, 0);
        exit = this.exitOf(id);
        await this.collectLogs(id, onLogs);
      }
      if (exit.exitCode === 0) await copyTenantFile(join(home, INSTALL_RESULT), resultFile, maxResultBytes);
      return exit;
    } finally {
      await this.remove(id);
      this.installs.delete(id);
    }
  }

  async start(spec: WorkerSpec): Promise<StartedWorker> {
    const { id, projectId, artifactId, size } = spec;
    if (spec.image !== undefined) throw new Error('the process runtime runs no images');
    const { folder, confinement, toolchain } = this;
    const home = folder.workerFolder(id);
    const facts: WorkerFacts = {
      projectId,
      artifactId,
      memoryMib: size.memoryMib,
      mayGrow: spec.ceilingMib !== undefined,
      cgroup: this.pool?.pathsOf(id) ?? null,
      depth: confinement.depth,
      supervisor: null,
    };
    try {
      folder.addWorker(id, projectId);
      // Written before the cgroup exists, so that whatever a dying server leaves behind can be found.
      saveJson(join(home, 'facts.json'), facts);
      this.pool?.addWorker(id, size, this.options.maxWorkerProcesses);
      const host = { folder, confinement, toolchain, dataDir: this.options.dataDir };
      const supervisor = await launchSupervisor(workerLaunch(spec, facts.cgroup, host));
      const pid = supervisor.pid as number;
      facts.supervisor = { pid, birth: findProcess(pid)?.birth ?? '' };
      saveJson(join(home, 'facts.json'), facts);
      supervisor.once('exit', () => void this.pollUntilGone(id));
    } finally {
      this.watch(id, new WorkerProcess(home, facts));
    }
    await this.guardAt(id, size.memoryMib);
    return { enforcement: this.pool?.enforcement ?? 'watchdog', pid: await this.mainPidOf(id) };
  }

  stop(workerId: string, graceMs: number): void {
    this.workers.get(workerId)?.stop(graceMs);
    this.poll(workerId);
  }

  list(): string[] {
    return [...this.workers.keys()].filter((id) => !this.installs.has(id));
  }

  exitOf(workerId: string): ExitReport | undefined {
    return this.workers.get(workerId)?.exit;
  }

  watchExits(listener: (workerId: string) => void): void {
    this.onExit = listener;
  }

  watchScratch(listener: ScratchListener): void {
    void this.scratch.watch(listener);
  }

  watchMemory(listener: MemoryListener, maxFreezeMs: number): void {
    this.memoryGuard = new MemoryGuard(listener, maxFreezeMs);
    for (const [id, { limitMib }] of this.live()) void this.guardAt(id, limitMib);
  }

  setMayGrow(workerId: string, mayGrow: boolean): void {
    const worker = this.workers.get(workerId);
    if (worker === undefined || worker.exit !== undefined || mayGrow === Boolean(worker.facts.mayGrow)) return;
    if (!mayGrow) void this.guardAt(workerId, null);
    worker.updateFacts({ mayGrow });
    void this.guardAt(workerId, worker.limitMib);
  }

  memoryOf(workerId: string): WorkerMemory | undefined {
    const worker = this.workers.get(workerId);
    if (worker === undefined) return undefined;
    const usedBytes = worker.facts.cgroup ? workingSetIn(worker.facts.cgroup) : worker.workingSetBytes;
    return { limitMib: worker.limitMib, usedMib: Math.ceil(usedBytes / MIB) };
  }

  peakMibSince(workerId: string, since: Date): number | undefined {
    return this.workers.get(workerId)?.recentPeaks.since(since.getTime());
  }

  /** The guard and the next server must never take the limit for higher than it is, which decides the order of the steps. */
  async resize(workerId: string, { memoryMib }: Size): Promise<ResizeResult> {
    const notApplied = { isApplied: false, obstacle: undefined, isFinal: false } as const;
    const worker = this.workers.get(workerId);
    if (worker === undefined || worker.exit !== undefined) return notApplied;
    const { limitMib } = worker;
    const announce = async (mib: number): Promise<void> => {
      // It may have ended during an earlier step, and its folder may be gone.
      if (worker.exit !== undefined) return;
      worker.updateFacts({ grownToMib: mib === worker.facts.memoryMib ? undefined : mib });
      await this.guardAt(workerId, mib);
    };

    if (memoryMib >= limitMib) {
      await worker.enclosure.setLimit(memoryMib * MIB);
      await announce(memoryMib);
      return { isApplied: true };
    }
    // A worker that has just been killed uses no memory, and its verdict must name the limit at which it died.
    if (worker.isEnding()) return notApplied;
    // From here on the guard freezes the worker before it can reach the lower limit, where cgroup v2 would kill it.
    await announce(memoryMib);
    if ((this.memoryOf(workerId)?.usedMib ?? 0) < FREEZE_AT_SHARE * memoryMib) {
      await worker.enclosure.setLimit(memoryMib * MIB);
      return { isApplied: true };
    }
    await announce(limitMib);
    return notApplied;
  }

  async collectLogs(workerId: string, sink: LogSink): Promise<void> {
    const worker = this.workers.get(workerId);
    await worker?.logs.collect(sink, worker.exit !== undefined);
  }

  /** A process that is stuck in the kernel outlasts SIGKILL. The worker then stays listed, and can be removed later. */
  async remove(workerId: string, timeoutMs = REMOVE_TIMEOUT_MS): Promise<void> {
    const worker = this.workers.get(workerId);
    if (worker === undefined) return;
    const deadline = AbortSignal.timeout(timeoutMs);
    await Promise.race([this.killAndCleanUp(workerId, worker, deadline), once(deadline, 'abort')]);
    if (!this.workers.has(workerId)) return;
    const cause = worker.exit === undefined ? 'it has outlived SIGKILL' : 'cleaning up after it has not finished';
    throw new Error(`The worker ${workerId} was not removed within ${timeoutMs / 1000} s, because ${cause}.`);
  }

  private async killAndCleanUp(workerId: string, worker: WorkerProcess, deadline: AbortSignal): Promise<void> {
    while (worker.exit === undefined) {
      if (deadline.aborted) return;
      this.stop(workerId, 0);
      await pause(5);
    }
    await this.guardAt(workerId, null);
    worker.enclosure.remove();
    if (worker.facts.cgroup) removeFormerPool(worker.facts.cgroup, this.pool);
    await removeTenantFolder(this.folder.workerFolder(workerId));
    this.workers.delete(workerId);
    if (this.workers.size === 0) this.stopPolling();
    this.scratch.forget(workerId);
    await this.folder.prune(
      worker.facts.projectId,
      new Set([...this.workers.values()].map(({ facts }) => facts.artifactId)),
    );
  }

  async close({ removeWorkers }: { removeWorkers: boolean }): Promise<void> {
    this.stopPolling();
    this.scratch.close();
    this.onExit = () => undefined;
    if (removeWorkers) await Promise.all(this.list().map((id) => this.remove(id)));
    await Promise.all(this.list().map((id) => this.guardAt(id, null)));
    await this.memoryGuard?.close();
    this.memoryGuard = undefined;
    if (this.workers.size > 0) return;
    this.pool?.removeIfEmpty();
    await rm(this.folder.path, { recursive: true, force: true });
  }

  private async guardAt(workerId: string, limitMib: number | null): Promise<void> {
    const worker = this.workers.get(workerId);
    if (worker?.facts.mayGrow) await this.memoryGuard?.watch(workerId, worker, limitMib);
  }

  private async mainPidOf(workerId: string): Promise<number | null> {
    for (let worker; (worker = this.workers.get(workerId)) && worker.exit === undefined; await pause(10)) {
      const pid = worker.mainPid();
      if (pid !== undefined) return pid;
    }
    return null;
  }

  private async measureScratch(): Promise<Map<string, number>> {
    const ids = this.live().map(([id]) => id);
    const bytes = await measureFolders(ids.map((id) => this.folder.scratchFolder(id)));
    return new Map(ids.map((id) => [id, (bytes.get(this.folder.scratchFolder(id)) ?? 0) / MIB]));
  }

  private watch(workerId: string, worker: WorkerProcess): void {
    this.workers.set(workerId, worker);
    this.poller ??= setInterval(() => this.pollAll(), POLL_MS).unref();
  }

  private stopPolling(): void {
    clearInterval(this.poller);
    this.poller = undefined;
  }

  private pollAll(): void {
    for (const id of this.workers.keys()) this.poll(id);
    this.guard.check(this.live());
  }

  private live(): [string, WorkerProcess][] {
    return [...this.workers].filter(([, { exit }]) => exit === undefined);
  }

  /** With no cgroup, the operator's figure still keeps workers from starting. */
  private poolMib(bytes: number | null | undefined): number | null {
    return bytes ? Math.floor(bytes / MIB) : (this.options.poolMemoryMib ?? null);
  }

  /** The sandbox's own processes outlive the supervisor by a moment, and recovery should not wait a whole round for them. */
  private async pollUntilGone(workerId: string): Promise<void> {
    for (let waitedMs = 0; waitedMs < POLL_MS; waitedMs += LAST_PROCESS_POLL_MS) {
      this.poll(workerId);
      if (this.exitOf(workerId) !== undefined) return;
      await pause(LAST_PROCESS_POLL_MS);
    }
  }

  private poll(workerId: string): void {
    const worker = this.workers.get(workerId);
    if (worker === undefined || worker.exit !== undefined) return;
    if (worker.poll() && !this.installs.has(workerId)) this.onExit(workerId);
  }
}
