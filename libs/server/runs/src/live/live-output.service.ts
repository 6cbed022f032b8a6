import type { Emitted, OutputWrite } from '@berthage/contracts';
import { Batcher, HotPath, isUniqueViolation, Problem, Settings, Wakeups } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache';
import { parseAttemptToken } from '../execution/attempt-token';
import { checkWorkerPayload } from '../payload';
import { type Append, APPEND_OUTPUT, type Appended } from './output.store';
import { planAppend, type StoredOutput } from './plan-append';

/** The first plan assumes room, the second knows how much there is, and the third allows for a twin request. */
const MAX_PLANS = 3;
/**
 * Workers pause for this long for each emitting run, so an environment makes at most about a thousand writes a second,
 * until the pause is at its longest.
 */
const PAUSE_PER_RUN_MS = 1;
const MAX_PAUSE_MS = 250;
const COUNT_RUNS_OVER_MS = 1000;

interface EmittingAttempts {
  since: number;
  tokens: Set<string>;
  countBefore: number;
}

/** Commits what steps emit, and wakes their followers. */
@Injectable()
export class LiveOutput {
  private readonly appends = new Batcher<Append, Appended | undefined>(async (appends) => {
    const numbered = JSON.stringify(appends.map((append, at) => ({ ...append, at })));
    const rows = new Map((await this.hotPath.run(APPEND_OUTPUT, { appends: numbered })).map((row) => [row.at, row]));
    return appends.map((_, at) => rows.get(at));
  });
  private readonly emittingByEnvironment = new LRUCache<string, EmittingAttempts>({
    max: 10_000,
    ttl: 2 * COUNT_RUNS_OVER_MS,
  });

  constructor(
    private readonly hotPath: HotPath,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  async emit(worker: WorkerRecord, writes: readonly OutputWrite[]): Promise<Emitted> {
    const tokens = new Set(writes.map(({ token }) => token));
    if (tokens.size < writes.length) throw Problem.invalid({ field: 'writes', message: 'names an attempt twice' });
    for (const { entries } of writes)
      for (const { value } of entries) checkWorkerPayload('value', value, this.settings);
    await Promise.all(writes.map((write) => this.append(worker.id, write)));
    return { pauseMs: Math.min(MAX_PAUSE_MS, PAUSE_PER_RUN_MS * this.countEmitting(worker.environmentId, tokens)) };
  }

  private async append(workerId: string, { token, sequence, entries }: OutputWrite): Promise<void> {
    const { runId, attempt } = parseAttemptToken(token);
    let stored: StoredOutput = { storedBytes: 0, isTruncated: false };
    for (let plans = 0; plans < MAX_PLANS; plans++) {
      const plan = planAppend(entries, stored, this.settings.maxLiveOutputBytes);
      const bytes = plan.pieces.at(-1)?.end;
      if (bytes === undefined) return;
      const appended = await this.appends
        .add({ runId, attempt, workerId, sequence, ...plan }, bytes)
        .catch((error: unknown) => {
          // A copy of this request has stored the same piece, which the next statement will see.
          if (!isUniqueViolation(error)) throw error;
        });
      if (appended?.wasStored) return this.wakeups.wake(`output:${runId}`);
      if (appended?.isUnwanted) return;
      stored = appended ?? stored;
    }
    throw new Problem('UNAVAILABLE', `${runId} kept changing while its live output was being stored. Try again.`);
  }

  /** How many of the environment's attempts have emitted lately. Each tenant's own load sets its pause, and nobody else's. */
  private countEmitting(environmentId: string, tokens: ReadonlySet<string>): number {
    let emitting = this.emittingByEnvironment.get(environmentId);
    if (emitting === undefined || Date.now() - emitting.since > COUNT_RUNS_OVER_MS) {
      emitting = { since: Date.now(), tokens: new Set(), countBefore: emitting?.tokens.size ?? 0 };
      this.emittingByEnvironment.set(environmentId, emitting);
    }
    if (emitting.tokens.size < MAX_PAUSE_MS / PAUSE_PER_RUN_MS) for (const token of tokens) emitting.tokens.add(token);
    return Math.max(emitting.tokens.size, emitting.countBefore);
  }
}
