import { constants } from 'node:os';
import { formatMemory } from '@berthage/contracts';
import { cutLine } from './log-text';
import type { ExitReport, Interruption } from './runtime';

const LAST_LOG_LINES = 20;
const V8_OUT_OF_MEMORY =
  /^FATAL ERROR: .*(heap out of memory|process out of memory)|^# Fatal (JavaScript|process) (out of memory|OOM)/;
/** The last line of a traceback. NumPy has a class of its own. */
const PYTHON_OUT_OF_MEMORY = /^([\w.]+\._?Array)?MemoryError\b/;

export type Ending = Pick<ExitReport, 'exitCode' | 'kernelKill' | 'watchdogKill' | 'interruption'>;

/** Adds what a worker's last output and its exit code say. */
export function reportExit(
  ending: Ending,
  output: readonly string[],
  memory: { ceilingMib: number; peakMib: number },
): ExitReport {
  const { exitCode, kernelKill, watchdogKill } = ending;
  // Shells and container engines report death by signal N as 128 + N.
  const signal = Object.entries(constants.signals).find(([, number]) => exitCode === 128 + number)?.[0] ?? null;
  const heapAbort =
    (signal === 'SIGABRT' || signal === 'SIGTRAP') && output.some((line) => V8_OUT_OF_MEMORY.test(line));
  const memoryError = exitCode === 1 && PYTHON_OUT_OF_MEMORY.test(output.at(-1) ?? '');

  // What a killed worker wanted is unknown, but it was at least its ceiling.
  const atCeiling = kernelKill === 'own_limit' || watchdogKill || heapAbort || memoryError;
  const peakMemoryMib = Math.max(memory.peakMib, atCeiling ? memory.ceilingMib : 0) || null;
  const lastLogLines = output.slice(-LAST_LOG_LINES).map((line) => cutLine(line, 500));
  return { ...ending, signal, heapAbort, memoryError, peakMemoryMib, lastLogLines };
}

export function scratchFull(scratchMib: number): Interruption {
  return { verdict: 'crashed', evidence: `it filled its scratch disk of ${formatMemory(scratchMib)}` };
}
