import type { Readable, Writable } from 'node:stream';
import type { LogLine, Resources, Size } from '@berthage/contracts';
import type { Ending } from '../exit-report';
import type { ProjectPicker } from '../runtime';

/** No user of any image, and not root. */
export const CONTAINER_UID = 65_532;
/** The one folder in which a worker may write. */
export const SCRATCH = '/tmp';
export const LABELS = {
  installation: 'berthage.installation',
  project: 'berthage.project',
  worker: 'berthage.worker',
  memoryMib: 'berthage.memory-mib',
} as const;

export interface ContainerSpec {
  id: string;
  projectId: string;
  image: string;
  /** For `/bin/sh`. Without one, the image's own entrypoint runs. */
  script: string | undefined;
  env: Record<string, string>;
  size: Size;
  projectLimit: Resources | undefined;
  evictionGraceMs: number | undefined;
}

export type Progress =
  /** An obstacle is in plain words. One that is not final may still clear. */
  | { phase: 'pending'; obstacle?: string; isFinal?: boolean }
  /** An obstacle keeps a size that was asked for from being applied. */
  | { phase: 'running'; resizeObstacle?: string }
  | { phase: 'ended'; ending: Omit<Ending, 'watchdogKill'> };

/** The engine will not resize this container, for a reason in plain words, and has changed nothing. */
export class ResizeRefused extends Error {}

export interface EngineEvents {
  /** `memoryMib` is the limit that is in force. */
  changed(id: string, memoryMib: number, progress: Progress): void;
  gone(id: string): void;
  /** After a full listing: the containers that had been created when it began, and are not in it, are gone. */
  listed(ids: ReadonlySet<string>, beganAt: number): void;
}

/** All that was written up to a newline, with any carriage returns in it. */
export interface TimedLine extends Pick<LogLine, 'stream' | 'text'> {
  /** RFC 3339 in UTC with nine decimals, so that these sort as text. */
  time: string;
  /** Its newline has not been written yet, so a later read has more of it under the same time. */
  isOpen: boolean;
}

export interface Exec {
  script: string;
  stdin?: Readable;
  stdout?: Writable;
  signal: AbortSignal;
}

/** What Docker and Kubernetes each do in their own way. Containers go by their worker's id. */
export interface Engine {
  readonly id: string;
  readonly name: 'docker' | 'kubernetes';
  readonly architecture: string;
  readonly bootLines: readonly string[];
  readonly maxWorkerMemoryMib: number | null;
  readonly scratchEveryMs: number;

  /** Resolves once the containers that exist have been reported, and goes on until `close`. */
  watch(events: EngineEvents): Promise<void>;
  /** Throws a `StartRefused` for what the tenant or the operator can mend, and for what held it up until `signal` aborted. */
  create(spec: ContainerSpec, signal: AbortSignal): Promise<void>;
  /** Asks for a larger size, which holds once `changed` has reported it. Throws a `ResizeRefused`. */
  grow(id: string, size: Size, projectLimit: Resources): Promise<void>;
  /** Whether the script succeeded. */
  exec(id: string, exec: Exec): Promise<boolean>;
  /** The container stays, with its logs and its exit status, unless it never started. */
  stop(id: string, graceMs: number): Promise<void>;
  /** At most the newest `MAX_LINES_PER_READ`, and perhaps some from before `since`. */
  readLogs(id: string, since: string | undefined): Promise<TimedLine[]>;
  /** The MiB that these containers have written, as far as it can tell. */
  measureScratch(ids: readonly string[]): Promise<Map<string, number>>;
  remove(id: string): Promise<void>;
  removeProjectsBut?(keep: ProjectPicker): Promise<void>;
  close(): void;
}

export type Warn = (message: string, fields: object) => void;
