import { Database, Loops, Settings } from '@berthage/platform';
import { Injectable, Module, type OnApplicationBootstrap } from '@nestjs/common';
import { rollUp } from './roll-up.store';

/** Rolls up usage every few seconds. */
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

/** Only the controller role loads this module. */
@Module({ providers: [Meter] })
export class MeterModule {}
