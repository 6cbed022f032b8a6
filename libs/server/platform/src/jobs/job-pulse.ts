import type { JobFlow } from '@berthage/contracts';
import { Injectable } from '@nestjs/common';
import { Database } from '../database/database';
import { newId } from '../ids';
import { Settings } from '../settings';
import { type JobOrigin, Jobs } from './jobs';
import { Loops } from './loops';

const PULSES_PER_LEASE = 6;

export interface JobHealth {
  flow: JobFlow;
  /** How long the latest pulse waited for its turn, or how long the next is overdue. */
  lagMs: number;
}

/** Proves that jobs are being done, by asking for one every few seconds. It leaves its mark where every process can read it. */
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

  /** For a process that runs jobs. */
  async start(): Promise<void> {
    this.ranHereAt = Date.now();
    this.jobs.handle('pulse', (_id, origin) => this.record(origin));
    await this.jobs.runHere('pulse', this.id);
    this.loops.every(this.intervalMs, 'The job pulse', async () => {
      // The queue has lost the last ones.
      if (Date.now() - (this.ranHereAt ?? 0) > 2 * this.intervalMs) await this.jobs.runHere('pulse', this.id);
      this.jobs.enqueue('pulse', this.id);
    });
  }

  /** Of the whole installation. */
  async health(): Promise<JobHealth> {
    const [pulse] = await this.database.queries.$queryRaw<
      { ageMs: number; queueAgeMs: number | null; waitMs: number }[]
    >`
      SELECT date_part('epoch', now() - ran_at) * 1000 AS "ageMs", date_part('epoch', now() - consumed_at) * 1000 AS "queueAgeMs",
        wait_ms AS "waitMs"
      FROM job_pulse`;
    if (pulse === undefined) return { flow: 'stalled', lagMs: process.uptime() * 1000 };
    const { leaseMs } = this.settings;
    const flow = pulse.ageMs > leaseMs ? 'stalled' : (pulse.queueAgeMs ?? Infinity) > leaseMs ? 'swept' : 'consumed';
    return { flow, lagMs: Math.max(pulse.waitMs, pulse.ageMs - this.intervalMs) };
  }

  get runsJobsHere(): boolean {
    return this.ranHereAt !== undefined;
  }

  get isStalledHere(): boolean {
    return Date.now() - (this.ranHereAt ?? Infinity) > this.settings.leaseMs;
  }

  private async record({ isFromQueue, askedAt }: JobOrigin): Promise<void> {
    await this.database.queries.$executeRaw`
      INSERT INTO job_pulse AS old (id, ran_at, consumed_at, wait_ms)
      VALUES (1, now(), CASE WHEN ${isFromQueue} THEN now() END, ${Math.max(0, Date.now() - askedAt)}::float8)
      ON CONFLICT (id) DO UPDATE SET ran_at = now(), consumed_at = coalesce(excluded.consumed_at, old.consumed_at),
        wait_ms = excluded.wait_ms`;
    this.ranHereAt = Date.now();
  }
}
