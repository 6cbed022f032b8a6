import { formatMemory, type Verdict, type WorkerExit } from '@berthage/contracts';

/** A shell or a container engine reports a death by signal N as this code + N. */
const SIGNAL_BASE = 128;
const LAST_SIGNAL = 31;

/** What a runtime saw when a worker ended. */
export interface ExitEvidence {
  exitCode: number | null;
  signal: string | null;
  /** Which limit the kernel killed at. `unknown` where the runtime has no way to tell. */
  kernelKill: 'own_limit' | 'shared_limit' | 'none' | 'unknown';
  watchdogKill: boolean;
  heapAbort: boolean;
  memoryError?: boolean;
  /** Set if something outside ended the worker: an eviction, a lost node or a full scratch disk. */
  interruption?: Pick<WorkerExit, 'verdict' | 'evidence'>;
  lastLogLines: string[];
}

export interface ExitContext {
  memoryMib: number;
  stopRequested: boolean;
  draining: boolean;
}

/** Decides how a worker ended. The cases are in order of precedence, and the first that matches gives the verdict. */
export function judgeExit(seen: ExitEvidence, { memoryMib, stopRequested, draining }: ExitContext): WorkerExit {
  const { exitCode, signal, kernelKill, interruption, lastLogLines } = seen;
  const ceiling = `its ceiling of ${formatMemory(memoryMib)}`;
  const exited = exitCode === null ? '' : describeExitCode(exitCode);
  const rows: [boolean, Verdict, string][] = [
    [kernelKill === 'own_limit', 'oom', `the kernel killed it at ${ceiling}`],
    [seen.watchdogKill, 'oom', `the watchdog killed it past ${ceiling}`],
    [seen.heapAbort, 'oom', `its heap reached the limit set from ${ceiling}`],
    [seen.memoryError === true, 'oom', 'Python raised MemoryError'],
    [kernelKill === 'shared_limit', 'host_pressure', 'the kernel killed it because the host was short of memory'],
    [
      interruption !== undefined && !(stopRequested && interruption.verdict === 'lost'),
      interruption?.verdict ?? 'lost',
      interruption?.evidence ?? '',
    ],
    [stopRequested || (draining && exitCode === 0), 'planned', 'Berthage asked it to stop'],
    [
      kernelKill === 'unknown' && exitCode === SIGNAL_BASE + 9,
      'oom_suspected',
      `${exited}, and the runtime cannot tell whether memory ran out`,
    ],
    [signal !== null, 'crashed', `it was ended by ${signal ?? ''}`],
    [exitCode !== null, 'crashed', exited],
  ];
  const [, verdict, evidence] = rows.find(([matches]) => matches) ?? [
    true,
    'lost',
    'it disappeared without an exit status',
  ];
  return { verdict, evidence, exitCode, signal, lastLogLines };
}

function describeExitCode(exitCode: number): string {
  const signal = exitCode - SIGNAL_BASE;
  const doubt = signal >= 1 && signal <= LAST_SIGNAL ? `, which can also stand for signal ${signal}` : '';
  return `it exited with code ${exitCode}${doubt}`;
}

export function isOutOfMemory(verdict: Verdict): boolean {
  return verdict === 'oom' || verdict === 'oom_suspected';
}
