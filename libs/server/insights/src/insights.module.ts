import { AccessModule } from '@berthage/access';
import { ProjectsModule } from '@berthage/projects';
import { Module } from '@nestjs/common';
import { Adviser } from './advice/advice.service';
import { Estimates } from './estimates.service';
import { HistoryService } from './history/history.service';
import { InsightsController } from './insights.controller';
import { UsageService } from './usage/usage.service';

@Module({
  imports: [AccessModule, ProjectsModule],
  controllers: [InsightsController],
  providers: [Adviser, Estimates, HistoryService, UsageService],
  exports: [Adviser],
})
export class InsightsModule {}
