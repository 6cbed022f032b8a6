import type { AttemptWrite } from '@berthage/contracts';
import { Batcher, HotPath, Problem, type Queries } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { parseAttemptToken } from '../execution/attempt-token';
import { assumeHealthyRun, planWrite, type RunBeforeWrite, type WritePlan } from './plan-write';
import {
  type Applied,
  APPLY_STEPS,
  APPLY_WRITES,
  APPLY_WRITES_WHEN_FREE,
  applyLockedWrites,
  type Journaled,
  onlyStoresSteps,
  parametersOf,
  type PlannedWrite,
  READ_RUNS_BEFORE_WRITE,
  readLockedRuns,
  type RunToRead,
  type WriteParameters,
  type Writer,
} from './record.store';

/** Once this many writes are waiting, they start a second statement and do not wait for the one in flight. */
const SECOND_STATEMENT_FROM_WRITES = 16;
/** A plan is made again only if its run changed in the moment between reading and writing, so a few tries are plenty. */
const MAX_PLANS = 10;
/** A write that the batch has left out this often probably has a locked run, and waits for that by itself. */
const MAX_PLANS_IN_BATCH = 2;

type RunAtVersion = RunBeforeWrite & { version?: string };

export interface CommittedWrite<Result = Applied> {
  plan: WritePlan;
  applied: Result;
}

/** A write that only stores steps may learn no more than the size of its journal. */
export type WriteResult = Applied | Journaled;

/**
 * Commits a worker's writes, batched with those of all other workers. A write is planned from the run as it was last
 * known, and applied only if the run is still like that. So no lock is held while the server thinks, and a healthy run
 * needs a single statement.
 */
@Injectable()
export class RunWriter {
  private readonly writes = new Batcher<PlannedWrite, WriteResult | undefined>((writes) => this.apply(writes), {
    secondFrom: SECOND_STATEMENT_FROM_WRITES,
  });
  private readonly reads = new Batcher<RunToRead, Omit<RunAtVersion, 'workerSharing'> | undefined>(async (runs) => {
    const numbered = JSON.stringify(runs.map((run, at) => ({ ...run, at })));
    const rows = await this.hotPath.run(READ_RUNS_BEFORE_WRITE, { runs: numbered });
    const found = new Map(rows.map((row) => [row.at, row]));
    return runs.map((_, at) => found.get(at));
  });

  constructor(private readonly hotPath: HotPath) {}

  /** Undefined if the write is stale. `bytes` is the size of its payloads, which bounds a batch. */
  async commit(
    worker: Pick<WorkerRecord, 'id' | 'environmentId' | 'placement'>,
    write: AttemptWrite,
    bytes: number,
  ): Promise<CommittedWrite<WriteResult> | undefined> {
    const { runId, attempt } = parseAttemptToken(write.token);
    const writer = { runId, attempt, workerId: worker.id };
    const workerSharing = worker.placement?.maxSharing ?? null;

    const assumed = assumeHealthyRun(write, attempt, workerSharing);
    for (let plans = 0; plans < MAX_PLANS; plans++) {
      const run = plans === 0 && assumed ? assumed : await this.read(writer, write, workerSharing);
      if (run === undefined) return undefined;
      const plan = planWrite(run, write);
      const planned = toPlannedWrite(writer, run, plan, write);
      const applied = await (plans < MAX_PLANS_IN_BATCH
        ? this.writes.add(planned, bytes)
        : this.applyAlone(planned, worker.environmentId));
      if (applied) return { plan, applied };
    }
    throw new Problem('UNAVAILABLE', `${runId} kept changing while this write was being made. Try again.`);
  }

  private async read(
    writer: Writer,
    write: AttemptWrite,
    workerSharing: number | null,
  ): Promise<RunAtVersion | undefined> {
    const run = await this.reads.add({ ...writer, stepIndexes: stepsNamedBy(write) });
    return run && { ...run, workerSharing };
  }

  private async applyAlone(write: PlannedWrite, owner: string): Promise<Applied | undefined> {
    return (await this.hotPath.run(APPLY_WRITES_WHEN_FREE, parametersOf([write]), owner))[0];
  }

  /** A late copy of a request can share a batch with a newer one. Writes to one run go in separate statements, in order. */
  private async apply(writes: PlannedWrite[]): Promise<(WriteResult | undefined)[]> {
    const runIds = new Set<string>();
    for (const { runId } of writes) {
      if (runIds.has(runId))
        return [...(await this.apply(writes.slice(0, runIds.size))), ...(await this.apply(writes.slice(runIds.size)))];
      runIds.add(runId);
    }

    const statement = writes.every(onlyStoresSteps) ? APPLY_STEPS : APPLY_WRITES;
    const rows = await this.hotPath.run<WriteParameters, WriteResult>(statement, parametersOf(writes));
    const applied = new Map(rows.map((row) => [row.runId, row]));
    return writes.map(({ runId }) => applied.get(runId));
  }
}

/** Commits writes to different runs that the transaction has locked, and gives them by token. A stale one is left out. */
export async function commitLocked(
  tx: Queries,
  worker: Pick<WorkerRecord, 'id' | 'placement'>,
  writes: readonly AttemptWrite[],
): Promise<Map<string, CommittedWrite>> {
  const workerSharing = worker.placement?.maxSharing ?? null;
  const committed = new Map<string, CommittedWrite>();
  let pending = writes.map((write) => ({ write, writer: { ...parseAttemptToken(write.token), workerId: worker.id } }));
  // The runs cannot change, but the worker may begin to drain between the reading and the writing.
  for (let plans = 0; pending.length > 0; plans++) {
    if (plans === MAX_PLANS)
      throw new Problem('UNAVAILABLE', `${worker.id} kept changing during this write. Try again.`);
    const runs = pending.map(({ write, writer }) => ({ ...writer, stepIndexes: stepsNamedBy(write) }));
    const planned = (await readLockedRuns(tx, runs)).flatMap((row) => {
      const [entry, run] = [pending[row.at], { ...row, workerSharing }];
      return entry ? { ...entry, run, plan: planWrite(run, entry.write) } : [];
    });
    const rows = await applyLockedWrites(
      tx,
      planned.map(({ writer, run, plan, write }) => toPlannedWrite(writer, run, plan, write)),
    );
    const appliedTo = new Map(rows.map((row) => [row.runId, row]));
    for (const { write, writer, plan } of planned) {
      const applied = appliedTo.get(writer.runId);
      if (applied) committed.set(write.token, { plan, applied });
    }
    pending = planned.filter(({ write }) => !committed.has(write.token));
  }
  return committed;
}

function stepsNamedBy({ steps, end }: AttemptWrite): number[] {
  const indexes = steps.map(({ index }) => index);
  return end?.outcome === 'failed' && end.stepIndex !== undefined ? [...indexes, end.stepIndex] : indexes;
}

function toPlannedWrite(writer: Writer, run: RunAtVersion, plan: WritePlan, { end }: AttemptWrite): PlannedWrite {
  return {
    runId: writer.runId,
    attempt: writer.attempt,
    workerId: writer.workerId,
    version: run.version,
    workerIsReady: run.workerIsReady,
    steps: plan.steps,
    suspect: plan.suspicion?.suspect,
    maxSharing: (plan.suspicion ?? run).maxSharing,
    endReason: plan.endReason,
    status: plan.status,
    output: plan.output,
    errorCode: plan.error?.code,
    error: plan.error && JSON.stringify(plan.error),
    mayTakeNewerCode: plan.mayTakeNewerCode,
    peakMemoryMib: end?.peakMemoryMib,
    ownMemoryMib: end?.ownMemoryMib,
    baseMemoryMib: end?.baseMemoryMib,
    runsOnWorker: end?.runsOnWorker,
    cpuMs: end?.cpuMs,
    throttledMs: end?.throttledMs,
  };
}
