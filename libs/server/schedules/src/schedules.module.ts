import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { Scheduler } from './scheduler';
import { SchedulesController } from './schedules.controller';
import { Schedules } from './schedules.service';

@Module({ imports: [RunsModule], controllers: [SchedulesController], providers: [Schedules] })
export class SchedulesModule {}

/** Starts the runs of schedules. Only the controller role loads this module. */
@Module({ imports: [RunsModule], providers: [Scheduler] })
export class SchedulerModule {}
