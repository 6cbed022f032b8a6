import { formatMemory, type Verdict, type WorkerExit } from '@berthage/contracts';

/** What a runtime saw when a worker ended. */
export interface ExitEvidence {
  exitCode: number | null;
  signal: string | null;
  /** Which limit the kernel killed at. `unknown` where the runtime has no way to tell. */
  kernelKill: 'own_limit' | 'shared_limit' | 'none' | 'unknown';
  watchdogKill: boolean;
  heapAbort: boolean;
  memoryError?: boolean;
  /** An eviction, a lost node or a full scratch disk. */
  interruption?: Pick<WorkerExit, 'verdict' | 'evidence'>;
  lastLogLines: string[];
}

export interface ExitContext {
  memoryMib: number;
  stopRequested: boolean;
  draining: boolean;
}

/** The first row that matches is the verdict. */
export function judgeExit(seen: ExitEvidence, { memoryMib, stopRequested, draining }: ExitContext): WorkerExit {
  const { exitCode, signal, kernelKill, interruption, lastLogLines } = seen;
  const ceiling = `its ceiling of ${formatMemory(memoryMib)}`;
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
      kernelKill === 'unknown' && signal === 'SIGKILL',
      'oom_suspected',
      'it was killed by signal 9, and the runtime cannot tell why',
    ],
    [signal !== null, 'crashed', `it was ended by ${signal ?? ''}`],
    [exitCode !== null, 'crashed', `it exited with code ${exitCode ?? ''}`],
  ];
  const [, verdict, evidence] = rows.find(([matches]) => matches) ?? [
    true,
    'lost',
    'it disappeared without an exit status',
  ];
  return { verdict, evidence, exitCode, signal, lastLogLines };
}

export function isOutOfMemory(verdict: Verdict): boolean {
  return verdict === 'oom' || verdict === 'oom_suspected';
}
