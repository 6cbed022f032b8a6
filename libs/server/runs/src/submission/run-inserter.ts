import type { ClaimedAttempt } from '@berthage/contracts';
import { Batcher, HotPath, isUniqueViolation, type Statement, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { attemptToken } from '../execution/attempt-token';
import { WaitingClaims } from '../execution/waiting-claims';
import { type InsertedRun, type NewRunRow, SUBMIT_AND_CLAIM, SUBMIT_RUNS } from '../lifecycle/submit.store';

/** Larger inputs go through the queue, whose claims bound the size of each answer. */
const MAX_HANDED_INPUT_LENGTH = 1024 * 1024;

type Submitted = InsertedRun & { workerId?: string | null };

/** Commits submitted runs, batched with those of all other callers. A run goes straight to a worker that is waiting for one. */
@Injectable()
export class RunInserter {
  private readonly batches = new Batcher<NewRunRow, InsertedRun | undefined>(
    (runs, owner) => this.insertBatch(runs, owner),
    { ownerOf: ({ environmentId }) => environmentId },
  );

  constructor(
    private readonly hotPath: HotPath,
    private readonly waitingClaims: WaitingClaims,
    private readonly wakeups: Wakeups,
  ) {}

  /**
   * Undefined if the run's idempotency key is taken or its environment has been deleted. A caller who `awaitsEnd` gains nothing
   * from an early commit, so its run waits a moment for a worker's next claim, and need not go through the queue.
   */
  async insert(run: NewRunRow, { awaitsEnd }: { awaitsEnd: boolean }): Promise<InsertedRun | undefined> {
    if (awaitsEnd) await this.waitingClaims.nextArrival(run.environmentId);
    return this.batches.add(run, run.input?.length);
  }

  private async insertBatch(runs: NewRunRow[], owner: string | undefined): Promise<(InsertedRun | undefined)[]> {
    const rows = await this.submit(runs, owner);
    const inserted = new Map(rows.map((row) => [row.id, row]));
    const queued = runs.filter(({ id }) => !inserted.get(id)?.workerId);
    for (const environmentId of new Set(queued.map((run) => run.environmentId)))
      this.wakeups.wake(`queue:${environmentId}`);
    return runs.map(({ id }) => inserted.get(id));
  }

  private async submit(runs: NewRunRow[], owner: string | undefined): Promise<Submitted[]> {
    const json = JSON.stringify(runs);
    // A batch that has an owner may wait long for a lock, and no claim must wait with it.
    const mayClaim = owner === undefined && json.length <= MAX_HANDED_INPUT_LENGTH;
    const claims = mayClaim ? this.waitingClaims.borrow(runs.map((run) => run.environmentId)) : [];
    if (claims.length === 0) return this.execute(SUBMIT_RUNS, { runs: json }, owner);

    let rows: Submitted[] = [];
    try {
      const parameters = { runs: json, claims: JSON.stringify(claims.map((claim) => claim.parameters)) };
      return (rows = await this.execute(SUBMIT_AND_CLAIM, parameters, owner));
    } catch (error) {
      // The statement may have been committed all the same, which the claims find out by looking.
      for (const { parameters } of claims) this.wakeups.wake(`queue:${parameters.environmentId}`);
      if (!isUniqueViolation(error)) throw error;
    } finally {
      const workerOf = new Map(rows.map(({ id, workerId }) => [id, workerId]));
      for (const claim of claims)
        claim.giveBack(runs.filter(({ id }) => workerOf.get(id) === claim.parameters.workerId).map(firstAttemptAt));
    }
    // A repeat of one of the claims was first to the worker's next attempts.
    return this.execute(SUBMIT_RUNS, { runs: json }, owner);
  }

  /** A repeat of an idempotency key waits for any transaction that is changing the first run, so a batch can meet a lock. */
  private execute<Parameters extends object, Row extends object>(
    statement: Statement<Parameters, Row>,
    parameters: Parameters,
    owner: string | undefined,
  ): Promise<Row[]> {
    return owner === undefined
      ? this.hotPath.tryOnce(statement, parameters)
      : this.hotPath.run(statement, parameters, owner);
  }
}

function firstAttemptAt({ id: runId, workflow, input }: NewRunRow): ClaimedAttempt {
  return {
    token: attemptToken({ runId, attempt: 1 }),
    runId,
    number: 1,
    workflow,
    input,
    keyScope: runId,
    hasJournal: false,
    maxOpenSteps: null,
    recordStarts: false,
  };
}
