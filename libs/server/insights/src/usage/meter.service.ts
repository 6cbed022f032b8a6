import { Database, Loops, Settings } from '@berthage/platform';
import { Injectable, Module, type OnApplicationBootstrap } from '@nestjs/common';
import { rollUp } from './roll-up.store';

/** Keeps the rollups up to date. */
@Injectable()
export class Meter implements OnApplicationBootstrap {
  constructor(
    private readonly database: Database,
    private readonly loops: Loops,
    private readonly settings: Settings,
  ) {}

  onApplicationBootstrap(): void {
    this.loops.every(this.settings.rollUpEveryMs, 'Rolling up usage', () => this.database.transaction(rollUp));
  }
}

/** The controller role's part of this library. */
@Module({ providers: [Meter] })
export class MeterModule {}
