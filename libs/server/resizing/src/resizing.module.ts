import { DeploymentsModule } from '@berthage/deployments';
import { InsightsModule } from '@berthage/insights';
import { RecoveryModule } from '@berthage/recovery';
import { Module } from '@nestjs/common';
import { IncidentFixes } from './incident-fixes.service';
import { ResizingController } from './resizing.controller';
import { Resizing } from './resizing.service';
import { Setups } from './setups.service';

@Module({
  imports: [DeploymentsModule, InsightsModule, RecoveryModule],
  controllers: [ResizingController],
  providers: [IncidentFixes, Resizing, Setups],
})
export class ResizingModule {}
