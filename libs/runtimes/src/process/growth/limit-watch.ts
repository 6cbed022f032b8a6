import type { Freezable, Freezer } from './freezer';

/** Of 256 MiB this leaves 30, which last 15 ms at the speed at which one thread can fill memory. */
export const FREEZE_AT_SHARE = 0.88;
/** A worker that got no more memory asks again when it has taken this much more of its limit. */
const ASK_AGAIN_SHARE = 1 / 32;

/** Freezes one worker when it nears its limit, asks for more memory, and thaws it at the answer or at a deadline. */
export class LimitWatch {
  private deadline: NodeJS.Timeout | undefined;
  private isAsking = false;
  private isNew = true;
  private askAgainAtBytes = 0;
  private restsUntil = 0;

  constructor(
    private readonly worker: Freezable,
    private readonly freezer: Pick<Freezer, 'freeze' | 'thaw' | 'maxFreezeMs'>,
    public limitBytes: number,
    private readonly ask: () => Promise<void>,
  ) {}

  get isFrozen(): boolean {
    return this.deadline !== undefined;
  }

  observe(usedBytes: number): void {
    const isNear = usedBytes >= FREEZE_AT_SHARE * this.limitBytes;
    // An earlier controller may have died after raising the limit, with the worker still frozen.
    if (this.isNew && !isNear) this.thaw();
    this.isNew = false;
    if (!isNear) this.askAgainAtBytes = 0;
    else if (!this.isAsking && usedBytes >= this.askAgainAtBytes && performance.now() >= this.restsUntil)
      void this.freezeAndAsk(usedBytes);
  }

  thaw(): void {
    clearTimeout(this.deadline);
    this.deadline = undefined;
    this.freezer.thaw(this.worker);
  }

  private async freezeAndAsk(usedBytes: number): Promise<void> {
    const { maxFreezeMs } = this.freezer;
    const [limitBefore, frozenAt] = [this.limitBytes, performance.now()];
    this.freezer.freeze(this.worker);
    this.deadline = setTimeout(() => this.thaw(), maxFreezeMs);
    this.isAsking = true;
    await this.ask();
    this.isAsking = false;
    this.thaw();
    if (this.limitBytes > limitBefore) return;

    this.askAgainAtBytes = usedBytes + ASK_AGAIN_SHARE * this.limitBytes;
    // A growth renews the worker's lease and a refusal does not, so slow refusals in a row must leave time for a heartbeat.
    if (performance.now() - frozenAt > maxFreezeMs / 4) this.restsUntil = performance.now() + maxFreezeMs;
  }
}
