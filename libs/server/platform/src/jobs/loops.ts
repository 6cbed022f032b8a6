import { setTimeout as pause } from 'node:timers/promises';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Log } from '../logging/log';
import { Settings } from '../settings';

/** However seldom a loop runs, it tries again this soon after a failure, so that its recovery shows at once. */
const RETRY_MS = 1000;
/** Work that runs on demand, and has not been asked for this long after a failure, was done by another server. */
const FORGET_FAILURE_MS = 5 * RETRY_MS;
const CHECKS_PER_STALL = 10;
const BEAT_MS = 250;
const SLOWER_WHILE_IDLE = 4;

/** It exists from the start of a pass until one succeeds. */
interface UnfinishedWork {
  since: number;
  /** Undefined while a pass is running. */
  failedAt: number | undefined;
}

/**
 * Periodic work that lasts as long as the server. A pass that fails is logged, and the next one runs. A loop whose passes
 * hang or keep failing has stalled, which the log, readiness and the metrics report.
 */
@Injectable()
export class Loops implements OnModuleDestroy {
  /** The names of the loops that have stalled. */
  readonly stalled = new Set<string>();
  /** The installation has had no worker for a while. Only the controller knows that. */
  isIdle = false;
  private readonly running: { stop: AbortController; ended: Promise<void> }[] = [];
  private readonly unfinished = new Map<string, UnfinishedWork>();
  private readonly checking: NodeJS.Timeout;
  private hasEnded = false;

  constructor(
    private readonly log: Log,
    private readonly settings: Settings,
  ) {
    this.checking = setInterval(() => this.findStalled(), settings.loopStallMs / CHECKS_PER_STALL).unref();
  }

  every(intervalMs: number, name: string, pass: () => Promise<unknown>): void {
    this.start(() => intervalMs, name, pass);
  }

  /** For a loop that only looks whether there is work. It looks less often while the installation is idle. */
  poll(intervalMs: number, name: string, pass: () => Promise<unknown>): void {
    this.start(() => intervalMs * (this.isIdle ? SLOWER_WHILE_IDLE : 1), name, pass);
  }

  /** Also for a loop that keeps its own time. Says whether the pass succeeded, and never rejects. */
  async runPass(name: string, pass: () => Promise<unknown>): Promise<boolean> {
    const since = this.unfinished.get(name)?.since ?? performance.now();
    this.unfinished.set(name, { since, failedAt: undefined });
    try {
      await pass();
      this.markFinished(name);
      return true;
    } catch (error) {
      this.log.failure(`${name} failed`, error);
      this.unfinished.set(name, { since, failedAt: performance.now() });
      return false;
    }
  }

  async onModuleDestroy(): Promise<void> {
    this.hasEnded = true;
    clearInterval(this.checking);
    for (const { stop } of this.running) stop.abort();
    await Promise.all(this.running.map(({ ended }) => ended));
  }

  private start(intervalMs: () => number, name: string, pass: () => Promise<unknown>): void {
    if (this.hasEnded) return;
    const stop = new AbortController();
    const loop = async (): Promise<void> => {
      while (!stop.signal.aborted) {
        const restMs = (await this.runPass(name, pass)) ? intervalMs() : Math.min(intervalMs(), RETRY_MS);
        await pause(onTheBeat(restMs), undefined, { signal: stop.signal }).catch(() => undefined);
      }
    };
    this.running.push({ stop, ended: loop() });
  }

  private findStalled(): void {
    const now = performance.now();
    for (const [name, { since, failedAt = now }] of this.unfinished) {
      if (now - failedAt > FORGET_FAILURE_MS) this.markFinished(name);
      else if (now - since > this.settings.loopStallMs && !this.stalled.has(name)) {
        this.stalled.add(name);
        this.log.warn('A background loop has stalled', { loop: name });
      }
    }
  }

  private markFinished(name: string): void {
    this.unfinished.delete(name);
    if (this.stalled.delete(name)) this.log.info('A background loop is making passes again', { loop: name });
  }
}

/** Moves the end of a rest to the nearest beat. Waking up is most of what an idle server's loops cost, so they wake together. */
function onTheBeat(restMs: number): number {
  if (restMs < BEAT_MS) return restMs;
  const now = performance.now();
  return BEAT_MS * Math.round((now + restMs) / BEAT_MS) - now;
}
