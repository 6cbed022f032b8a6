import type { ConfinementGap, JobFlow } from '@berthage/contracts';
import { Injectable } from '@nestjs/common';
import { Database } from '../database/database';
import { newId } from '../ids';
import { Settings } from '../settings';
import { readJobPulse, recordJobPulse } from './job-pulse.store';
import { type JobOrigin, Jobs } from './jobs';
import { Loops } from './loops';

const PULSES_PER_LEASE = 6;

export interface JobHealth {
  flow: JobFlow;
  /** How long the latest pulse waited for its turn, or how long the next is overdue. */
  lagMs: number;
}

/** Proves that jobs are being done, by asking for one every few seconds. Each is recorded in the database, where every process can read it. */
@Injectable()
export class JobPulse {
  private readonly id = newId('req');
  private readonly intervalMs: number;
  /** Undefined in a process that runs no jobs: the api role, or a controller that stands by. */
  private ranHereAt: number | undefined;

  constructor(
    private readonly database: Database,
    private readonly jobs: Jobs,
    private readonly loops: Loops,
    private readonly settings: Settings,
  ) {
    this.intervalMs = settings.leaseMs / PULSES_PER_LEASE;
  }

  /** Called in the process that runs the jobs. Its pulses also say how its workers are confined, which other processes cannot see. */
  async start(confinementGap: ConfinementGap | undefined): Promise<void> {
    this.ranHereAt = Date.now();
    this.jobs.handle('pulse', (_id, origin) => this.record(origin, confinementGap));
    await this.jobs.runWithoutQueue('pulse', this.id);
    this.loops.every(this.intervalMs, 'The job pulse', () => {
      // A queue can accept jobs and deliver none, which only the missing pulses show.
      if (Date.now() - this.jobs.lastDeliveryAt > 2 * this.intervalMs) this.jobs.isQueueAway = true;
      this.jobs.enqueue('pulse', this.id);
      return Promise.resolve();
    });
  }

  /** How jobs fare in the whole installation, whichever process runs them. */
  async health(): Promise<JobHealth> {
    const pulse = await readJobPulse(this.database.queries);
    if (pulse === undefined) return { flow: 'stalled', lagMs: process.uptime() * 1000 };
    const { leaseMs } = this.settings;
    const flow = pulse.ageMs > leaseMs ? 'stalled' : (pulse.queueAgeMs ?? Infinity) > leaseMs ? 'swept' : 'consumed';
    return { flow, lagMs: Math.max(pulse.waitMs, pulse.ageMs - this.intervalMs) };
  }

  async confinementGap(): Promise<ConfinementGap | null | undefined> {
    return (await readJobPulse(this.database.queries))?.confinementGap;
  }

  get runsJobsHere(): boolean {
    return this.ranHereAt !== undefined;
  }

  get isStalledHere(): boolean {
    return Date.now() - (this.ranHereAt ?? Infinity) > this.settings.leaseMs;
  }

  private async record({ isFromQueue, askedAt }: JobOrigin, gap: ConfinementGap | undefined): Promise<void> {
    await recordJobPulse(this.database.queries, isFromQueue, Math.max(0, Date.now() - askedAt), gap);
    this.ranHereAt = Date.now();
  }
}
