import type { MessagePort } from 'node:worker_threads';
import type { Directives, MemoryReport, Registered } from '@berthage/contracts';
import type { Address } from '../connection.js';

export const MIB = 2 ** 20;

/** The cells of the memory that the two threads share. */
export const LATEST_MIB = 0;
export const PEAK_MIB = 1;
export const IS_BUSY = 2;
/** The limit as it is now, or 0 if there is none. */
export const LIMIT_MIB = 3;
/** Counts the interrupts that the main thread has answered. */
export const INTERRUPTS = 4;
/** Grows by the size of each buffer whose run and site the main thread has noted by itself. */
export const SAMPLED_KIB = 5;
export const CELL_COUNT = 6;

/** In bytes. */
export const limitIn = (cells: Int32Array): number => Atomics.load(cells, LIMIT_MIB) * MIB || Infinity;

/** The key, for `Symbol.for`, of the global function that an interrupt calls. */
export const ON_INTERRUPT = 'berthage.onInterrupt';

export interface MonitorSetup {
  address: Address;
  registered: Registered;
  cells: Int32Array;
  nextGraceEnd: BigInt64Array;
  /** Set if the worker measures its runs' memory. */
  memory: { port: MessagePort; runningCode: SharedArrayBuffer } | undefined;
}

export type MonitorMessage = 'watching' | { directives: Directives } | { fatal: string };

export interface StepName {
  index: number;
  name: string;
}

/** What the main thread knows of its own process's memory. Figures are in bytes unless they say otherwise. */
export interface MemorySummary extends Pick<MemoryReport, 'baseMib' | 'sites' | 'leakSites' | 'floors'> {
  /** The resident size that this summary explains. */
  resident: number;
  heap: number;
  heapLimit: number;
  buffers: number;
  runs: { token: string; bytes: number; openSteps: number; step: (StepName & { bytes: number }) | undefined }[];
  /** Reports are wanted however little memory is in use. */
  isUrgent: boolean;
  areFloorsNotable: boolean;
  /** The native call that the main thread is about to make. */
  giantCall:
    { kind: 'heap' | 'buffers'; place: Omit<MemoryReport['sites'][number], 'memoryMib'> | undefined } | undefined;
}

/**
 * Says which step is about to start a process. The process will have this mark in its environment, unless a blocking
 * call starts it.
 */
export interface ChildOwner {
  mark: string;
  token: string;
  step: StepName;
  isBlocking: boolean;
}

export type ToReporter = { summary: MemorySummary } | { childOwner: ChildOwner };

/** The bytes of child processes by their mark. Those with none are under the empty string. */
export type ChildBytes = Map<string, number>;
