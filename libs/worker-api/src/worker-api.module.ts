import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { Presence } from './presence.service';
import { WorkerController } from './worker.controller';

@Module({ imports: [RunsModule], controllers: [WorkerController], providers: [Presence] })
export class WorkerApiModule {}
