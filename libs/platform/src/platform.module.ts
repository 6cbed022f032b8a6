import { type DynamicModule, Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { DatabaseAddress } from './database/connection';
import { Database } from './database/database';
import { HotPath } from './database/hot-path';
import { HealthController } from './http/health.controller';
import { ProblemFilter } from './http/problem.filter';
import { Jobs } from './jobs/jobs';
import { Loops } from './jobs/loops';
import { Wakeups } from './jobs/wakeups';
import { Log } from './log';
import { RateCounters } from './rate-counters';
import { Settings } from './settings';

@Module({})
export class PlatformModule {
  static with(settings: Settings, address: DatabaseAddress): DynamicModule {
    const services = [Log, Database, HotPath, Jobs, Loops, Wakeups, RateCounters];
    return {
      module: PlatformModule,
      global: true,
      controllers: [HealthController],
      providers: [
        { provide: Settings, useValue: settings },
        { provide: DatabaseAddress, useValue: address },
        { provide: APP_FILTER, useClass: ProblemFilter },
        ...services,
      ],
      exports: [Settings, DatabaseAddress, ...services],
    };
  }
}
