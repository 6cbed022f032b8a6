import { constants } from 'node:os';
import { formatMemory } from '@berthage/contracts';
import { withoutMarks } from './log-marks';
import type { ExitReport, Interruption } from './runtime';

const LAST_LOG_LINES = 20;
/** A program may print its error there, while standard error holds only a progress bar or a warning. */
const STDOUT_LINES_BESIDE_STDERR = 5;
const V8_OUT_OF_MEMORY =
  /^FATAL ERROR: .*(heap out of memory|process out of memory)|^# Fatal (JavaScript|process) (out of memory|OOM)/;
/** The last line of a traceback. NumPy has a class of its own. */
const PYTHON_OUT_OF_MEMORY = /^([\w.]+\._?Array)?MemoryError\b/;

export type Ending = Pick<ExitReport, 'exitCode' | 'kernelKill' | 'watchdogKill' | 'interruption'>;

/** The last lines of each stream. */
export interface OutputTails {
  stdout: string[];
  stderr: string[];
  isStdoutLater: boolean;
}

/** Adds what a worker's last output and its exit code say. `sentSignals` are those that the runtime itself sent it. */
export function reportExit(
  { sentSignals, ...ending }: Ending & { sentSignals: readonly string[] },
  tails: OutputTails,
  memory: { ceilingMib: number; peakMib: number },
): ExitReport {
  const { exitCode, kernelKill, watchdogKill } = ending;
  const output = (tails.stderr.length > 0 ? tails.stderr : tails.stdout).map(withoutMarks);
  // Shells and container engines report death by signal N as 128 + N. A program can exit with that code too, so the
  // signal is reported only if something else speaks for it.
  const implied = Object.entries(constants.signals).find(([, number]) => exitCode === 128 + number)?.[0];
  const heapAbort =
    (implied === 'SIGABRT' || implied === 'SIGTRAP') && output.some((line) => V8_OUT_OF_MEMORY.test(line));
  const isKernelKill = implied === 'SIGKILL' && (kernelKill === 'own_limit' || kernelKill === 'shared_limit');
  const signal = implied && (heapAbort || isKernelKill || sentSignals.includes(implied)) ? implied : null;
  const memoryError = exitCode === 1 && PYTHON_OUT_OF_MEMORY.test(output.at(-1) ?? '');

  // What a killed worker wanted is unknown, but it was at least its ceiling.
  const atCeiling = kernelKill === 'own_limit' || watchdogKill || heapAbort || memoryError;
  const peakMemoryMib = Math.max(memory.peakMib, atCeiling ? memory.ceilingMib : 0) || null;
  return { ...ending, signal, heapAbort, memoryError, peakMemoryMib, lastLogLines: lastLinesOf(tails) };
}

function lastLinesOf({ stdout, stderr, isStdoutLater }: OutputTails): string[] {
  const printed = stdout.slice(stderr.length > 0 ? -STDOUT_LINES_BESIDE_STDERR : -LAST_LOG_LINES);
  const errors = stderr.slice(-LAST_LOG_LINES);
  return isStdoutLater ? [...errors, ...printed] : [...printed, ...errors];
}

export function scratchFull(scratchMib: number): Interruption {
  return { verdict: 'crashed', evidence: `it filled its scratch disk of ${formatMemory(scratchMib)}` };
}
