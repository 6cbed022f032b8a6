import { setTimeout as pause } from 'node:timers/promises';
import type { ResponseOf } from '@berthage/contracts';
import { Controller } from '@nestjs/common';
import { JobPulse } from '../jobs/job-pulse';
import { Loops } from '../jobs/loops';
import { Problem } from '../problem';
import { Settings } from '../settings';
import { Drain } from './drain';
import { Route } from './route';

/** A probe gets its answer and the reason before its own timeout, which is 5 s in the Helm chart. */
const ANSWER_WITHIN_MS = 4000;

@Controller()
export class HealthController {
  constructor(
    private readonly drain: Drain,
    private readonly pulse: JobPulse,
    private readonly loops: Loops,
    private readonly settings: Settings,
  ) {}

  @Route('health')
  health(): ResponseOf<'health'> {
    return { status: 'ok' };
  }

  /** An api process stays ready without a controller, or workers would lose it whenever the controller restarts. */
  @Route('readiness')
  async readiness(): Promise<ResponseOf<'readiness'>> {
    if (this.drain.hasBegun) throw new Problem('UNAVAILABLE', 'This process is stopping.');
    const health = await Promise.race([this.pulse.health(), pause(ANSWER_WITHIN_MS, undefined, { ref: false })]);
    if (health === undefined) throw new Problem('UNAVAILABLE', 'The database does not answer.');
    const { flow } = health;
    if (this.pulse.isStalledHere)
      throw new Problem('UNAVAILABLE', 'This process has finished no job for a whole lease. Its log may say why.');
    if (this.settings.server.role === 'controller' && this.pulse.runsJobsHere && flow !== 'consumed')
      throw new Problem('UNAVAILABLE', 'No job comes through the queue, so work waits for the sweep. Check Redis.');
    if (this.loops.stalled.size > 0)
      throw new Problem('UNAVAILABLE', `Background work has stalled: ${[...this.loops.stalled].join('; ')}.`);
    return { status: 'ok', jobs: flow };
  }
}
