import { Database, HotPath, Loops } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { forgetParentEnds } from '../children/children.store';
import { InheritedChildren } from '../children/inherited-children.service';
import { Endings } from '../endings.service';
import { cancelChildrenOfEndedRuns } from '../lifecycle/abort.store';
import { Limiter } from '../limits/limiter.service';
import { Alarms, LOOK_AHEAD_MS } from './alarms';
import { FIND_NEXT_WORK, lockDueRuns, lockParentsWithNews, RUNS_PER_PASS } from './due.store';
import { Outcomes } from './outcomes.service';

const REST_MS = 5;
/** A pass costs nearly the same for one child as for a hundred, so the faster they end, the longer it rests. */
const REST_MS_PER_CHILD = 4;
const MAX_REST_MS = 60;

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
    const thenLook = (pass: () => Promise<number>) => async (): Promise<number> => {
      const restMs = await pass();
      await this.setAlarms();
      return restMs;
    };
    this.alarms.deadlines.pass = thenLook(() => this.wakeDueRuns());
    this.alarms.childEnds.pass = thenLook(() => this.tellParents());
    this.alarms.parentEnds.pass = thenLook(() => this.cancelChildren());
    this.alarms.inheritedChildren.pass = thenLook(() => this.inheritedChildren.continueSome().then(() => REST_MS));
    this.alarms.limits.pass = () => this.limiter.admitWhereNoted().then(() => 0);
    this.loops.every(LOOK_AHEAD_MS / 2, 'Looking for waits that end', () => this.setAlarms());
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

  private async wakeDueRuns(): Promise<number> {
    await this.database.transaction(async (tx) => {
      const runIds = await lockDueRuns(tx, this.isBehind);
      this.isBehind ||= runIds.length === RUNS_PER_PASS;
      await this.outcomes.decide(tx, runIds);
    });
    return REST_MS;
  }

  private async tellParents(): Promise<number> {
    const ended = await this.database.transaction(async (tx) =>
      this.outcomes.decide(tx, await lockParentsWithNews(tx)),
    );
    return Math.min(MAX_REST_MS, REST_MS + Math.max(0, ended - 1) * REST_MS_PER_CHILD);
  }

  /** A child that has children leaves a note in its turn, so each pass goes one generation further. */
  private async cancelChildren(): Promise<number> {
    const db = this.database.queries;
    this.endings.announce(db, await cancelChildrenOfEndedRuns(db));
    await forgetParentEnds(db);
    return REST_MS;
  }
}
