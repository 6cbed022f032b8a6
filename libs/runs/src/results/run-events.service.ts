import { setTimeout as pause } from 'node:timers/promises';
import type { Caller } from '@berthage/access';
import { Database, Problem, Wakeups } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { Results } from './results.service';
import { Steps } from './steps.service';

const LOOK_EVERY_MS = 250;
const KEEP_ALIVE_MS = 15_000;
const STEPS_PER_LOOK = 1000;

/** Server-sent events for one run. It polls, since a wake-up for every step would tax all runs for the few that are watched. */
@Injectable()
export class RunEvents {
  constructor(
    private readonly database: Database,
    private readonly results: Results,
    private readonly steps: Steps,
    private readonly wakeups: Wakeups,
  ) {}

  async open(caller: Caller, runId: string, abandoned: () => boolean): Promise<AsyncIterable<string>> {
    await this.results.open(caller, runId);
    return this.follow(caller, runId, abandoned);
  }

  /** Sends each step and the run whenever they differ from what was last sent. The last event is the ended run. */
  private async *follow(caller: Caller, runId: string, abandoned: () => boolean): AsyncGenerator<string> {
    const sent = new Map<string, string>();
    let firstUnsettled = 0;
    let lastSentAt = Date.now();
    const news = (event: 'run' | 'step', data: { id: string }): string => {
      const json = JSON.stringify(data);
      if (sent.get(data.id) === json) return '';
      sent.set(data.id, json);
      return `event: ${event}\ndata: ${json}\n\n`;
    };

    while (!abandoned() && !this.wakeups.isClosing && (await this.mayStillFollow(caller, runId))) {
      const [run] = await this.results.summaries(this.database.queries, [runId]);
      if (run === undefined) return;
      let text = '';
      for (let from = firstUnsettled, more = true; more;) {
        const steps = await this.steps.from(runId, from, STEPS_PER_LOOK, run.endedAt !== null);
        for (const step of steps) {
          text += news('step', step);
          from = Number(step.id) + 1;
          if (step.endedAt !== null && Number(step.id) === firstUnsettled) sent.delete(String(firstUnsettled++));
        }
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
