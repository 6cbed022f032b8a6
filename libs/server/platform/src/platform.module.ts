import { type DynamicModule, Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { DatabaseAddress } from './database/connection';
import { Database } from './database/database';
import { HotPath } from './database/hot-path';
import { Drain } from './http/drain';
import { HealthController } from './http/health.controller';
import { ProblemFilter } from './http/problem.filter';
import { JobPulse } from './jobs/job-pulse';
import { Jobs } from './jobs/jobs';
import { Loops } from './jobs/loops';
import { Wakeups } from './jobs/wakeups';
import { Log } from './logging/log';
import { RateCounters } from './rate-counters';
import { Settings } from './settings';
import { Tracing } from './tracing/tracing';

@Module({})
export class PlatformModule {
  static with(settings: Settings, address: DatabaseAddress, log: Log, tracing: Tracing): DynamicModule {
    const services = [Database, Drain, HotPath, JobPulse, Jobs, Loops, Wakeups, RateCounters];
    return {
      module: PlatformModule,
      global: true,
      controllers: [HealthController],
      providers: [
        { provide: Settings, useValue: settings },
        { provide: DatabaseAddress, useValue: address },
        { provide: Log, useValue: log },
        { provide: Tracing, useValue: tracing },
        { provide: APP_FILTER, useClass: ProblemFilter },
        ...services,
      ],
      exports: [Settings, DatabaseAddress, Log, ...services],
    };
  }
}
