import type { ConfinementGap, LogLine, Resources, Size } from '@berthage/contracts';

export interface ArtifactSource {
  id: string;
  projectId: string;
  /** The gzipped tar, which was checked when it was uploaded. */
  read(): AsyncIterable<Uint8Array>;
}

export interface WorkerSpec {
  id: string;
  projectId: string;
  artifactId: string;
  command: string;
  /** The tenant's own, which takes the place of the artifact's files and of `command`. */
  image?: string;
  size: Size;
  /** The most memory that it may grow to. Set only if its SDK is known to be one that can grow. */
  ceilingMib?: number;
  /** All that the worker's environment holds, beside what the runtime itself adds. */
  env: Record<string, string>;
  /** Variables that the tenant chose. They must reach only the tenant's own code. */
  secrets?: Record<string, string>;
  /** The most that the project's workers and installs may take together, for a runtime that keeps count too. */
  projectLimit?: Resources;
  /** How long it may take to hand its runs over when something other than Berthage asks it to end. */
  evictionGraceMs?: number;
  /** Gives up a start that is still waiting, and kills an install. */
  signal: AbortSignal;
}

/** An install is confined like a worker, with `command` run in a copy of the artifact that it may change. */
export interface InstallSpec extends Omit<WorkerSpec, 'env'> {
  /** The manifest's `command`. The install fails unless it leaves the program and the file that this starts. */
  workerCommand: string;
  /** Where to write the folder that a successful install leaves, as a gzipped tar that has not been checked. */
  resultFile: string;
  /** Anything beyond this is cut off the result. */
  maxResultBytes: number;
  maxResultFiles: number;
  onLogs: LogSink;
}

/** A worker was not let in, for a reason in plain words: no node fits, no such image, a quota. */
export class StartRefused extends Error {}

export interface StartedWorker {
  enforcement: string;
  pid: number | null;
}

/** Something other than the worker itself, its memory limit or a stop ended it. */
export interface Interruption {
  verdict: 'crashed' | 'host_pressure' | 'lost';
  evidence: string;
}

export interface SharedMemory {
  /** The soft limit, where there is one. */
  limitMib: number;
  usedMib: number;
  workers: { workerId: string; memoryMib: number; grownToMib?: number }[];
}

export interface WorkerMemory {
  limitMib: number;
  /** The working set now. Null where only the worker itself can tell. */
  usedMib: number | null;
}

/** An obstacle is in plain words. Unless it is final, the runtime may yet apply the size. */
export type ResizeResult = { isApplied: true } | { isApplied: false; obstacle: string | undefined; isFinal: boolean };

/** Is told that a worker nears its limit, or that there is news of its resize. It never rejects. */
export type MemoryListener = (workerId: string) => Promise<void>;

export interface ExitReport {
  exitCode: number | null;
  /** Null unless the signal that the exit code stands for is known to have been sent. */
  signal: string | null;
  /** Which limit the kernel killed at. `unknown` where there is no way to tell. */
  kernelKill: 'own_limit' | 'shared_limit' | 'none' | 'unknown';
  /** `kernelKill` is a container engine's word, which the worker's last figures may correct. */
  isKillInDoubt?: boolean;
  watchdogKill: boolean;
  heapAbort: boolean;
  /** Python ended on a MemoryError. */
  memoryError: boolean;
  interruption?: Interruption;
  peakMemoryMib: number | null;
  lastLogLines: string[];
}

/** The lines can be of any length, and are not masked. */
export type LogSink = (lines: (Pick<LogLine, 'stream' | 'text'> & { at?: Date })[]) => Promise<void>;

/** The time of a worker's last stored line, for a runtime that keeps no note of it across a restart. */
export type StoredUntil = () => Promise<Date | undefined>;

/** Is told that a worker's scratch disk is nearly full, or full. Answers whether the worker is being replaced. */
export type ScratchListener = (workerId: string, isFull: boolean) => Promise<boolean>;

export type ProjectPicker = (projectIds: string[]) => Promise<string[]>;

/** Where workers run. A runtime remembers a worker, across restarts of the server, from `start` until `remove`. */
export interface Runtime {
  /** The same after a restart, and different for each host. */
  readonly id: string;
  /** How limits are enforced and tenant code is confined here, for the operator. */
  readonly bootLines: readonly string[];
  /** Set if workers run without a sandbox. */
  readonly confinementGap?: ConfinementGap | undefined;
  readonly maxWorkerMemoryMib: number | null;
  /** Equal wherever the result of an install can run: system, processor, and the versions of Node and Python. */
  readonly platform: string;
  /** The share of its limit at which a worker must ask for more, to get it in time. */
  readonly growsAtShare: number;
  /** Whether a limit can be lowered with no risk to the worker. */
  readonly canShrink: boolean;

  /** Learns of the workers that exist, for a runtime that controllers share. One that stands by does not call it. */
  adopt?(): Promise<void>;
  /** Read afresh. Undefined if the workers share no limit that this runtime guards. */
  sharedMemory(): SharedMemory | undefined;
  /** Whether workers are sure not to find this program on the system. A runtime that cannot see their files does not say. */
  lacksProgram?(name: string): boolean;
  prepare(artifact: ArtifactSource): Promise<void>;
  /** For an artifact that has been prepared. Resolves when nothing of the install is left running. */
  install(spec: InstallSpec): Promise<ExitReport>;
  start(spec: WorkerSpec): Promise<StartedWorker>;
  /** Asks the worker to end, and kills it with all its children after `graceMs`. */
  stop(workerId: string, graceMs: number): void;
  list(): string[];
  /** Undefined until the worker, and everything that it started, has ended. */
  exitOf(workerId: string): ExitReport | undefined;
  watchExits(listener: (workerId: string) => void): void;
  /** Begins to measure the scratch disks, and to stop the workers and installs that fill theirs. */
  watchScratch(listener: ScratchListener): void;
  /** A runtime that can freeze a worker keeps it frozen until the listener has finished, or for `maxFreezeMs`. */
  watchMemory(listener: MemoryListener, maxFreezeMs: number): void;
  /** Says whether a worker may grow, to a runtime that watches those from outside. It starts as `ceilingMib` implies. */
  setMayGrow?(workerId: string, mayGrow: boolean): void;
  memoryOf(workerId: string): WorkerMemory | undefined;
  /** The highest working set since then, from a runtime that has watched the worker closely for all that time. */
  peakMibSince?(workerId: string, since: Date): number | undefined;
  /** Changes a running worker's memory, and nothing else. It is safe to repeat. */
  resize(workerId: string, size: Size, projectLimit: Resources): Promise<ResizeResult>;
  /** Hands over the lines written since the last call that succeeded. */
  collectLogs(workerId: string, sink: LogSink, storedUntil?: StoredUntil): Promise<void>;
  remove(workerId: string): Promise<void>;
  /** Removes what it holds for projects other than those that `keep` picks. */
  removeProjectsBut?(keep: ProjectPicker): Promise<void>;
  /** Workers that are left running can be adopted by the next server. */
  close(options: { removeWorkers: boolean }): Promise<void>;
}
