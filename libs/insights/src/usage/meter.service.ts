import { Database, Loops } from '@berthage/platform';
import { forgetOldSamples } from '@berthage/workers';
import { Injectable, Module, type OnApplicationBootstrap } from '@nestjs/common';
import { forgetOldRollups, rollUp } from './roll-up.store';

/** Keeps the rollups up to date, and within their retention. */
@Injectable()
export class Meter implements OnApplicationBootstrap {
  constructor(
    private readonly database: Database,
    private readonly loops: Loops,
  ) {}

  onApplicationBootstrap(): void {
    this.loops.every(5000, 'Rolling up usage', () => this.database.transaction(rollUp));
    this.loops.every(60_000, 'Forgetting old usage', async () => {
      await forgetOldSamples(this.database.queries);
      await forgetOldRollups(this.database.queries);
    });
  }
}

/** The controller role's part of this library. */
@Module({ providers: [Meter] })
export class MeterModule {}
