import { RecoveryModule } from '@berthage/recovery';
import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { Channels } from './channels.service';
import { JoinController } from './join.controller';
import { Membership } from './membership.service';
import { MemoryReports } from './memory-reports.service';
import { Presence } from './presence.service';
import { WorkerAccess } from './worker-access';
import { WorkerClaims } from './worker-claims.service';
import { WorkerController } from './worker.controller';

@Module({
  imports: [RecoveryModule, RunsModule],
  controllers: [JoinController, WorkerController],
  providers: [Channels, Membership, MemoryReports, Presence, WorkerAccess, WorkerClaims],
})
export class WorkerApiModule {}
