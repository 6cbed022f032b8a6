import { setTimeout as pause } from 'node:timers/promises';
import { Loops } from '@berthage/platform';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';

/** What is further off than this is left to the waker's next look at the database. */
export const LOOK_AHEAD_MS = 1000;

/** Resolves with how long to rest, during which the work for the next pass gathers. */
type Pass = () => Promise<number>;

/** Runs a pass when it rings, one at a time. However often it rings during a pass, one more follows. */
export class Alarm {
  pass: Pass | undefined;
  private ringsAt = Infinity;
  private timer: NodeJS.Timeout | undefined;
  private passing = Promise.resolve();

  /** `supervise` runs a pass, and never rejects. */
  constructor(private readonly supervise: (pass: () => Promise<void>) => Promise<unknown>) {}

  ringIn(ms: number | null): void {
    if (ms === null || ms > LOOK_AHEAD_MS || this.pass === undefined) return;
    const delayMs = Math.max(0, Math.ceil(ms));
    if (performance.now() + delayMs >= this.ringsAt) return;
    this.ringsAt = performance.now() + delayMs;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      this.passing = this.passing.then(() => this.runPass());
    }, delayMs);
  }

  async stop(): Promise<void> {
    this.pass = undefined;
    clearTimeout(this.timer);
    await this.passing;
  }

  private async runPass(): Promise<void> {
    this.ringsAt = Infinity;
    await this.supervise(async () => pause(await this.pass?.()));
  }
}

/**
 * Lets whoever commits work for the waker have this process do it on time. An alarm that is lost with its process costs
 * half a second, since every server also looks in the database. Redis has no part in it.
 */
@Injectable()
export class Alarms implements OnModuleDestroy {
  readonly deadlines = this.alarmFor('Waking runs');
  readonly childEnds = this.alarmFor('Telling parents of their children');
  readonly parentEnds = this.alarmFor('Cancelling the children of ended runs');
  readonly inheritedChildren = this.alarmFor('Continuing the children of retried runs');
  readonly limits = this.alarmFor('Looking for places under concurrency limits');

  constructor(private readonly loops: Loops) {}

  /**
   * Sets the alarms for a new run. An alarm only makes the waker look, and the database's clock decides whether a run
   * is due.
   */
  afterInsert({ wakeAt, isLimited }: { wakeAt: Date | null; isLimited: boolean }): void {
    if (wakeAt !== null) this.deadlines.ringIn(wakeAt.getTime() - Date.now());
    if (isLimited) this.limits.ringIn(0);
  }

  afterEnd({ isChild, isParent }: { isChild: boolean; isParent: boolean }): void {
    if (isChild) this.childEnds.ringIn(0);
    if (isParent) this.parentEnds.ringIn(0);
  }

  async onModuleDestroy(): Promise<void> {
    const alarms = [this.deadlines, this.childEnds, this.parentEnds, this.inheritedChildren, this.limits];
    await Promise.all(alarms.map((alarm) => alarm.stop()));
  }

  private alarmFor(name: string): Alarm {
    return new Alarm((pass) => this.loops.runPass(name, pass));
  }
}
