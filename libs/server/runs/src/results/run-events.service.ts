import { setTimeout as pause } from 'node:timers/promises';
import type { Caller } from '@berthage/access';
import { countOf, type StepSummary } from '@berthage/contracts';
import { Database, Problem, Settings, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Results } from './results.service';
import { Steps } from './steps.service';
import type { Indexes } from './steps.store';

const LOOK_EVERY_MS = 250;
const KEEP_ALIVE_MS = 15_000;
const STEPS_PER_LOOK = 1000;

/** Server-sent events for one run. It polls, since a wake-up for every step would tax all runs for the few that are watched. */
@Injectable()
export class RunEvents {
  /** How many each credential has open. */
  private readonly streams = new Map<string, number>();

  constructor(
    private readonly database: Database,
    private readonly results: Results,
    private readonly steps: Steps,
    private readonly wakeups: Wakeups,
    private readonly settings: Settings,
  ) {}

  async open(caller: Caller, runId: string, abandoned: () => boolean): Promise<AsyncIterable<string>> {
    await this.results.open(caller, runId);
    const { maxEventStreams } = this.settings;
    if ((this.streams.get(caller.principal.credentialId) ?? 0) >= maxEventStreams)
      throw new Problem(
        'RATE_LIMITED',
        `This credential is at the limit of ${countOf(maxEventStreams, 'event stream')}.`,
      );
    return this.counted(caller.principal.credentialId, this.follow(caller, runId, abandoned));
  }

  private async *counted(credentialId: string, events: AsyncIterable<string>): AsyncGenerator<string> {
    const count = (): number => this.streams.get(credentialId) ?? 0;
    this.streams.set(credentialId, count() + 1);
    try {
      yield* events;
    } finally {
      this.streams.set(credentialId, count() - 1);
      if (count() === 0) this.streams.delete(credentialId);
    }
  }

  /** Sends each step and the run whenever they differ from what was last sent. The last event is the ended run. */
  private async *follow(caller: Caller, runId: string, abandoned: () => boolean): AsyncGenerator<string> {
    const sent = new Map<string, string>();
    // Below `next`, only these can still change. Steps may be recorded out of order, so some are not there yet.
    const unsettled = new Set<number>();
    let next = 0;
    let lastSentAt = Date.now();
    const news = (event: 'run' | 'step', data: { id: string }): string => {
      const json = JSON.stringify(data);
      if (sent.get(data.id) === json) return '';
      sent.set(data.id, json);
      return `event: ${event}\ndata: ${json}\n\n`;
    };
    const stepNews = (step: StepSummary): string => {
      const [index, text] = [Number(step.id), news('step', step)];
      while (next <= index) unsettled.add(next++);
      if (step.endedAt !== null && unsettled.delete(index)) sent.delete(step.id);
      return text;
    };

    while (!abandoned() && !this.wakeups.isClosing && (await this.mayStillFollow(caller, runId))) {
      const [run] = await this.results.summaries(this.database.queries, [runId]);
      if (run === undefined) return;
      const read = (index: Indexes, take?: number): Promise<StepSummary[]> =>
        this.steps.read(runId, index, take, run.endedAt !== null);
      let text = unsettled.size === 0 ? '' : (await read({ in: [...unsettled] })).map(stepNews).join('');
      for (let more = true; more;) {
        const steps = await read({ gte: next }, STEPS_PER_LOOK);
        text += steps.map(stepNews).join('');
        more = steps.length === STEPS_PER_LOOK;
      }
      text += news('run', run);

      if (text !== '' || Date.now() - lastSentAt > KEEP_ALIVE_MS) {
        lastSentAt = Date.now();
        yield text || ': waiting\n\n';
      }
      if (run.endedAt !== null) return;
      await pause(LOOK_EVERY_MS);
    }
  }

  private async mayStillFollow(caller: Caller, runId: string): Promise<boolean> {
    try {
      await this.results.open(caller, runId);
      return true;
    } catch (error) {
      if (error instanceof Problem) return false;
      throw error;
    }
  }
}
