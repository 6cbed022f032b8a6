import type { Execution } from '../execution/execution.js';
import type { Owner } from '../execution/ownership.js';
import { Account, RunMemory } from './account.js';
import type { Ledger } from './ledger.js';

/** Undefined if the run has ended, or has needed no account so far. */
export function openRunOf({ account }: Execution): RunMemory | undefined {
  return account?.hasEnded ? undefined : account?.run;
}

/** Gives a run or a step its account when that is first asked for. On a busy worker, most never need one. */
export class OpenAccounts {
  readonly runs = new Set<RunMemory>();
  endedRuns = 0;

  /** A process may hold runs that `meter` does not measure, such as those of a second worker. */
  constructor(
    private readonly ledger: Ledger,
    private readonly meter: Execution['memory'],
  ) {}

  of(owner: Owner | undefined): Account {
    if (owner === undefined || owner.execution.memory !== this.meter) return this.ledger.remains;
    const { execution, step } = owner;
    execution.account ??= this.openRun(execution);
    const run = openRunOf(execution);
    // Each try of a step has an account of its own.
    if (run && step?.isRunning && (step.account?.hasEnded ?? true))
      step.account = this.ledger.open(new Account(run.account, run, step.header));
    return (step?.account ?? execution.account).current;
  }

  end(execution: Execution): void {
    const run = openRunOf(execution);
    if (run || execution.account === undefined) this.endedRuns++;
    // Code that the run has left behind may still be called, and must open no account then.
    execution.account ??= this.ledger.remains;
    if (run === undefined) return;
    this.runs.delete(run);
    for (const account of [...run.accounts].reverse()) this.ledger.close(account);
  }

  private openRun(execution: Execution): Account {
    const run = new RunMemory(execution, this.ledger.remains);
    this.runs.add(run);
    return this.ledger.open(run.account);
  }
}
