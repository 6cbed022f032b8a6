import { Database, Settings } from '@berthage/platform';
import { refuseDuringUpgrade } from '@berthage/workers';
import { Injectable } from '@nestjs/common';

const RECHECK_UPGRADE_MS = 1000;

/** Refuses submissions with `startAt` while a 0.1.0 server is up, which could not read their status. */
@Injectable()
export class LaterStarts {
  private allowedUntil = 0;

  constructor(
    private readonly database: Database,
    private readonly settings: Settings,
  ) {}

  async admit(): Promise<void> {
    if (Date.now() < this.allowedUntil) return;
    await refuseDuringUpgrade(this.database.queries, this.settings.leaseMs, 'Later starts');
    this.allowedUntil = Date.now() + RECHECK_UPGRADE_MS;
  }
}
