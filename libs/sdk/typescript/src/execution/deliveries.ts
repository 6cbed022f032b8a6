import type { JournalPage } from '@berthage/contracts';
import { ChildRunError, UnknownOutcomeError, WaitTimeoutError } from '../errors.js';
import { errorFrom, type ErrorRecord } from './error-record.js';
import type { Step, StepHeader } from './step.js';
import { decode, decodeValue } from './values.js';

export type Outcome = Pick<JournalPage['settled'][number], 'position' | 'status'> & { result?: string | null };

/**
 * Hands results to the workflow one at a time, in the order in which they were recorded. After each, the workflow runs
 * as far as it can before the next, live and on replay alike, so parallel branches number their steps the same way.
 */
export class Deliveries {
  /** The position of the last result that the workflow has received. */
  lastPosition = 0;
  private lastTurn: Promise<void> = Promise.resolve();
  private readonly lendableKeys: StepHeader[] = [];
  private readonly sources = new WeakMap<Error, number>();
  private lastFailed: number | undefined;

  deliver(step: Step, outcome: Outcome): Promise<void> {
    return (this.lastTurn = this.lastTurn.then(async () => {
      this.settle(step, outcome);
      await new Promise(setImmediate);
    }));
  }

  /** A call of unknown outcome lends its key once, oldest first, to the next call of the same tool with the same input. */
  borrowKey(name: string, inputHash: string | null): string | undefined {
    const at = this.lendableKeys.findIndex((lender) => lender.name === name && lender.inputHash === inputHash);
    return at === -1 ? undefined : this.lendableKeys.splice(at, 1)[0]?.key;
  }

  /**
   * Finds the step behind an error that ended the workflow: the one that threw that error or its cause, or else the one
   * that had just failed.
   */
  stepBehind(error: unknown): number | undefined {
    for (let cause = error, depth = 0; cause instanceof Error && depth < 10; cause = cause.cause, depth++) {
      if (this.sources.has(cause)) return this.sources.get(cause);
    }
    return this.lastFailed;
  }

  private settle({ header, wait, resolve, reject }: Step, { position, status, result }: Outcome): void {
    this.lastPosition = position;
    this.lastFailed = status === 'failed' ? header.index : undefined;
    if (status === 'completed') return resolve(wait ? decode(result) : decodeValue(result));

    if (status === 'unknown_outcome') this.lendableKeys.push(header);
    const error =
      status === 'failed'
        ? failureOf(header, decode(result) as ErrorRecord)
        : new UnknownOutcomeError(header.name, header.key);
    this.sources.set(error, header.index);
    reject(error);
  }
}

function failureOf({ kind, name }: StepHeader, record: ErrorRecord): Error {
  // Even a wait that ended well fails if its value could not be stored.
  if ((record as ErrorRecord | undefined)?.tookEffect) return errorFrom(record);
  if (kind === 'signal') return new WaitTimeoutError(name);
  if (kind === 'child') return new ChildRunError(record.message, record.code as string, record.runId as string | null);
  return errorFrom(record);
}
