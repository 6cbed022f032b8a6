import { RecoveryModule } from '@berthage/recovery';
import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { JoinController } from './join.controller';
import { Membership } from './membership.service';
import { MemoryReports } from './memory-reports.service';
import { Presence } from './presence.service';
import { WorkerController } from './worker.controller';

@Module({
  imports: [RecoveryModule, RunsModule],
  controllers: [JoinController, WorkerController],
  providers: [Membership, MemoryReports, Presence],
})
export class WorkerApiModule {}
