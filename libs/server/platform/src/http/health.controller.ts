import type { ResponseOf } from '@berthage/contracts';
import { Controller } from '@nestjs/common';
import { JobPulse } from '../jobs/job-pulse';
import { Problem } from '../problem';
import { Settings } from '../settings';
import { Drain } from './drain';
import { Route } from './route';

@Controller()
export class HealthController {
  constructor(
    private readonly drain: Drain,
    private readonly pulse: JobPulse,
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
    const { flow } = await this.pulse.health();
    if (this.pulse.isStalledHere)
      throw new Problem('UNAVAILABLE', 'This process has finished no job for a whole lease. Its log may say why.');
    if (this.settings.server.role === 'controller' && this.pulse.runsJobsHere && flow !== 'consumed')
      throw new Problem('UNAVAILABLE', 'No job comes through the queue, so work waits for the sweep. Check Redis.');
    return { status: 'ok', jobs: flow };
  }
}
