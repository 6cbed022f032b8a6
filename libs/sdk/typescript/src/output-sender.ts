import type { Emitted, OutputWrite } from '@berthage/contracts';
import type { LiveOutput } from './execution/live-output.js';
import { ownership } from './execution/ownership.js';

/** Requests are kept small, so that the server turns to other runs' steps between them. */
const MAX_WRITES = 20;
const MAX_BYTES = 256 * 1024;

/**
 * Sends the live output of all of a worker's runs, with one request in flight. The runs take turns, at the pace that the server
 * asks for, except that a step which has ended does not wait for its turn.
 */
export class OutputSender {
  private readonly queue = new Set<LiveOutput>();
  private nextTurnAt = 0;
  private isBusy = false;
  private endPause = (): void => undefined;

  /** `send` resolves with nothing if the output is lost, and never rejects. */
  constructor(private readonly send: (writes: OutputWrite[]) => Promise<Emitted | undefined>) {}

  add(output: LiveOutput): void {
    this.queue.add(output);
    if (output.isAwaited) this.endPause();
    if (this.isBusy) return;
    this.isBusy = true;
    // The sending serves every run, so it must not belong to the one that happens to start it.
    ownership.exit(() => setImmediate(() => void this.drain()));
  }

  private async drain(): Promise<void> {
    while (this.queue.size > 0) {
      const now = performance.now();
      const isTurn = now >= this.nextTurnAt;
      const due = [...this.queue].filter(({ isAwaited }) => isTurn || isAwaited);
      if (due.length === 0) {
        await this.pause(this.nextTurnAt - now);
        continue;
      }
      const { count, pauseMs } = await this.sendFirstOf(due);
      // The pause is for a whole round of the runs, and this request was a part of one.
      if (isTurn) this.nextTurnAt = now + (pauseMs * count) / due.length;
    }
    this.isBusy = false;
  }

  private async sendFirstOf(due: readonly LiveOutput[]): Promise<{ count: number; pauseMs: number }> {
    const batches = [];
    let room = MAX_BYTES;
    for (const output of due.slice(0, MAX_WRITES)) {
      if (room <= 0) break;
      const batch = output.take(room);
      room -= batch.bytes;
      batches.push(batch);
      this.queue.delete(output);
      if (!output.isEmpty) this.queue.add(output);
    }
    await Promise.all(batches.flatMap(({ stepStarts }) => stepStarts));
    const writes = batches.map(({ write }) => write).filter(({ entries }) => entries.length > 0);
    const answer = writes.length === 0 ? undefined : await this.send(writes);
    for (const { onSent } of batches) onSent();
    return { count: batches.length, pauseMs: answer?.pauseMs ?? 0 };
  }

  private pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.endPause = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
