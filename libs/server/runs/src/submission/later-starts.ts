import { Database, Settings } from '@berthage/platform';
import { refuseDuringUpgrade } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Alarms } from '../waits/alarms';

const RECHECK_UPGRADE_MS = 1000;

/** What a submission with `startAt` needs before its insert, and after. */
@Injectable()
export class LaterStarts {
  private allowedUntil = 0;

  constructor(
    private readonly database: Database,
    private readonly alarms: Alarms,
    private readonly settings: Settings,
  ) {}

  async admit(): Promise<void> {
    if (Date.now() < this.allowedUntil) return;
    await refuseDuringUpgrade(this.database.queries, this.settings.leaseMs, 'Later starts');
    this.allowedUntil = Date.now() + RECHECK_UPGRADE_MS;
  }

  /** The alarm only has the waker look. Whether the run is due is up to the database's clock. */
  afterInsert({ wakeAt }: { wakeAt: Date | null }): void {
    if (wakeAt !== null) this.alarms.deadlines.ringIn(wakeAt.getTime() - Date.now());
  }
}
