import { Batcher, Database, Jobs, Log, Loops, Wakeups } from '@berthage/platform';
import type { WorkerRecord } from '@berthage/workers';
import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import type { CommittedWrite } from '../lifecycle/run-writer';
import { bringRunsBack, rememberSize } from '../placement.store';
import { isLearnedFrom } from './learn-from-kill';
import { LIGHT_MIB, MAX_SAMPLES, type NeedHistory } from './need-history';
import { findOrdinaryWorker, keyOf, type News, saveNews } from './needs.store';
import { weighWorkflow } from './weigh-workflow';

const SAVE_EVERY_MS = 5000;

/** Learns each workflow's need from the attempts that end. What a crash of the server loses here is learned again. */
@Injectable()
export class Learner implements OnApplicationBootstrap {
  /** The measurements of light runs gather here, so that each does not cost a statement. */
  private readonly unsaved = new Map<string, News>();
  private readonly saves = new Batcher<News, NeedHistory | undefined>(async (news) => {
    const histories = await this.database.transaction((tx) => saveNews(tx, news));
    return news.map((one) => histories.get(keyOf(one)));
  });

  constructor(
    private readonly database: Database,
    private readonly loops: Loops,
    private readonly wakeups: Wakeups,
    private readonly jobs: Jobs,
    private readonly log: Log,
  ) {}

  onApplicationBootstrap(): void {
    this.loops.every(SAVE_EVERY_MS, 'Saving what runs needed', () => this.saveUnsaved());
  }

  /**
   * Learns from an attempt that has ended. It waits for the database only if that may change how the next runs are
   * taken, and never rejects.
   */
  async observe(worker: WorkerRecord, end: CommittedWrite, attempt: number, mib: number): Promise<void> {
    const { runId, workflow, statesMemory, workerIsPassingOver } = end.applied;
    const isLight = mib <= LIGHT_MIB;
    if (!isLearnedFrom(worker) || statesMemory || (isLight && end.plan.endReason !== 'finished')) return;

    const { environmentId, artifactId } = worker;
    const key = keyOf({ environmentId, workflow });
    const news = this.unsaved.get(key) ?? { environmentId, workflow, observations: [] };
    const isUrgent = !isLight || workerIsPassingOver || worker.placement?.maxSharing === 1;
    if (isUrgent || news.observations.length < MAX_SAMPLES) {
      const sample = { mib, artifactId, at: Date.now(), runId: isLight && attempt === 1 ? undefined : runId };
      news.observations.push({ sample });
      this.unsaved.set(key, news);
    }
    if (!isUrgent) return;
    await this.save(news)
      .then((history) => history && this.reviewPlacement(worker, end, attempt, history))
      .catch((error: unknown) => this.log.failure('Saving what a run needed failed', error));
  }

  async saveUnsaved(environmentId?: string): Promise<void> {
    const due = [...this.unsaved.values()].filter(
      (news) => (environmentId ?? news.environmentId) === news.environmentId,
    );
    await Promise.all(due.map((news) => this.save(news)));
  }

  private save(news: News): Promise<NeedHistory | undefined> {
    this.unsaved.delete(keyOf(news));
    return this.saves.add(news);
  }

  /** A run that had a side worker to itself shows whether its workflow's other runs should have one too. */
  private async reviewPlacement(
    { environmentId, placement }: WorkerRecord,
    { plan, applied: { runId, workflow, wasEscalated } }: CommittedWrite,
    attempt: number,
    history: NeedHistory,
  ): Promise<void> {
    if (placement?.maxSharing !== 1) return;
    const db = this.database.queries;
    const ordinary = await findOrdinaryWorker(db, environmentId);
    if (ordinary === undefined) return;
    const roomMib = ordinary.sizeMib - ordinary.baseMib;
    if (weighWorkflow(history, { ...ordinary, roomMib }, Date.now()).startsAlone) {
      if (wasEscalated && plan.status === 'completed') await rememberSize(db, runId);
    } else if (attempt === 1) {
      await bringRunsBack(db, environmentId, workflow);
      this.wakeups.wake(`queue:${environmentId}`);
      this.jobs.enqueue('reconcile-environment', environmentId);
    }
  }
}
