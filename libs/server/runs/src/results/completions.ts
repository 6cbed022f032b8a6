import { Injectable } from '@nestjs/common';
import type { RunRow } from './results.store';

/** All that a run gains between its submission and completing at its first attempt. */
export type Completion = Pick<
  RunRow,
  | 'status'
  | 'waitingFor'
  | 'wakeAt'
  | 'output'
  | 'warnings'
  | 'stepCount'
  | 'childCount'
  | 'journalBytes'
  | 'endedAt'
  | 'attempts'
>;

/** Hands a committed result to a submitter that waits in the same process, which then need not read it back. */
@Injectable()
export class Completions {
  private readonly awaited = new Map<string, Completion | undefined>();

  async during<Result>(runId: string, wait: () => Promise<Result>): Promise<Result> {
    this.awaited.set(runId, undefined);
    try {
      return await wait();
    } finally {
      this.awaited.delete(runId);
    }
  }

  offer(runId: string, completion: () => Completion): void {
    if (this.awaited.has(runId)) this.awaited.set(runId, completion());
  }

  of(runId: string): Completion | undefined {
    return this.awaited.get(runId);
  }
}
