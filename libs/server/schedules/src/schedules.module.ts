import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { Scheduler } from './scheduler';
import { SchedulesController } from './schedules.controller';
import { Schedules } from './schedules.service';

@Module({ imports: [RunsModule], controllers: [SchedulesController], providers: [Schedules] })
export class SchedulesModule {}

/** The controller role's part. */
@Module({ imports: [RunsModule], providers: [Scheduler] })
export class SchedulerModule {}
