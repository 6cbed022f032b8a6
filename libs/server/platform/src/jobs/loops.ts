import { setTimeout as pause } from 'node:timers/promises';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { Log } from '../logging/log';

/** Periodic work that lasts as long as the server. A pass that fails is logged, and the next one runs. */
@Injectable()
export class Loops implements OnModuleDestroy {
  private readonly running: { stop: AbortController; ended: Promise<void> }[] = [];
  private hasEnded = false;

  constructor(private readonly log: Log) {}

  every(intervalMs: number, name: string, pass: () => Promise<unknown>): void {
    if (this.hasEnded) return;
    const stop = new AbortController();
    const loop = async (): Promise<void> => {
      while (!stop.signal.aborted) {
        await pass().catch((error: unknown) => this.log.failure(`${name} failed`, error));
        await pause(intervalMs, undefined, { signal: stop.signal }).catch(() => undefined);
      }
    };
    this.running.push({ stop, ended: loop() });
  }

  async onModuleDestroy(): Promise<void> {
    this.hasEnded = true;
    for (const { stop } of this.running) stop.abort();
    await Promise.all(this.running.map(({ ended }) => ended));
  }
}
