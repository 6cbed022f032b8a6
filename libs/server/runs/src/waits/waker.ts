import { Database, HotPath, Loops } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { forgetParentEnds } from '../children/children.store';
import { InheritedChildren } from '../children/inherited-children.service';
import { Endings } from '../endings.service';
import { cancelChildrenOfEndedRuns } from '../lifecycle/abort.store';
import { Limiter } from '../limits/limiter.service';
import { Alarms, LOOK_AHEAD_MS } from './alarms';
import { FIND_NEXT_WORK, lockDueRuns, lockParentsWithNews, RUNS_PER_TURN } from './due.store';
import { Outcomes } from './outcomes.service';

const REST_MS = 5;
/** A pass costs nearly the same for one child as for a hundred, so the faster they end, the longer it rests. */
const REST_MS_PER_CHILD = 4;
const MAX_REST_MS = 60;
const MAX_BACK_OFF_MS = 100;
/**
 * In a burst, the waker rests this many times as long as a pass took. So the busier the machine, the more it leaves to
 * other tenants.
 */
const RESTS_PER_PASS_IN_A_BURST = 2;

/** Ends the waits that no request ends: those whose time has come, and those for children. It runs in every server. */
@Injectable()
export class Waker {
  /** More runs were due than one pass takes, so the projects take turns. */
  private isBehind = false;

  constructor(
    private readonly database: Database,
    private readonly hotPath: HotPath,
    private readonly alarms: Alarms,
    private readonly outcomes: Outcomes,
    private readonly inheritedChildren: InheritedChildren,
    private readonly limiter: Limiter,
    private readonly endings: Endings,
    private readonly loops: Loops,
  ) {}

  start(): void {
    const { deadlines, childEnds, parentEnds, inheritedChildren, limits } = this.alarms;
    deadlines.pass = this.thenLook(() => this.wakeDueRuns());
    childEnds.pass = this.thenLook(() => this.tellParents());
    parentEnds.pass = this.thenLook(() => this.cancelChildren());
    inheritedChildren.pass = this.thenLook(() => this.inheritedChildren.continueSome().then(() => REST_MS));
    limits.pass = () => this.limiter.admitWhereNoted().then(() => 0);
    this.loops.poll(LOOK_AHEAD_MS / 2, 'Looking for waits that end', () => this.setAlarms());
  }

  /**
   * `pass` resolves with how long to rest, or with nothing if it found no run to act on. That happens while another server
   * has the runs locked, and if that one is frozen it goes on for seconds. So each such pass in a row rests twice as long.
   */
  private thenLook(pass: () => Promise<number | undefined>): () => Promise<number> {
    let backOffMs = 0;
    return async () => {
      const restMs = await pass();
      backOffMs = restMs === undefined ? Math.min(MAX_BACK_OFF_MS, 2 * backOffMs || 1) : 0;
      await this.setAlarms();
      return restMs ?? backOffMs;
    };
  }

  private async setAlarms(): Promise<void> {
    const [next] = await this.hotPath.run(FIND_NEXT_WORK, {});
    if (next === undefined) return;
    if (next.deadlineInMs === null || next.deadlineInMs > 0) this.isBehind = false;
    this.alarms.deadlines.ringIn(next.deadlineInMs);
    this.alarms.inheritedChildren.ringIn(next.inheritedChildInMs);
    if (next.hasLimitChecks) this.alarms.limits.ringIn(0);
    this.alarms.afterEnd({ isChild: next.hasChildEnds, isParent: next.hasParentEnds });
  }

  private async wakeDueRuns(): Promise<number | undefined> {
    const startedAt = performance.now();
    const due = await this.database.transaction(async (tx) => {
      const runIds = await lockDueRuns(tx, this.isBehind);
      await this.outcomes.decide(tx, runIds);
      return runIds.length;
    });
    if (due < RUNS_PER_TURN) return due === 0 ? undefined : REST_MS;
    this.isBehind = true;
    return Math.min(MAX_BACK_OFF_MS, RESTS_PER_PASS_IN_A_BURST * (performance.now() - startedAt));
  }

  private tellParents(): Promise<number | undefined> {
    return this.database.transaction(async (tx) => {
      const parentIds = await lockParentsWithNews(tx);
      if (parentIds.length === 0) return undefined;
      const ended = await this.outcomes.decide(tx, parentIds);
      return Math.min(MAX_REST_MS, REST_MS + Math.max(0, ended - 1) * REST_MS_PER_CHILD);
    });
  }

  /** A child that has children leaves a note in its turn, so each pass goes one generation further. */
  private async cancelChildren(): Promise<number | undefined> {
    const db = this.database.queries;
    const cancelled = await cancelChildrenOfEndedRuns(db);
    this.endings.announce(db, cancelled);
    const forgotten = await forgetParentEnds(db);
    return cancelled.length + forgotten > 0 ? REST_MS : undefined;
  }
}
