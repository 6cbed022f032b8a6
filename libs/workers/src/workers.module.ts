import { DeploymentsModule } from '@berthage/deployments';
import { Module } from '@nestjs/common';
import { WorkersController } from './workers.controller';
import { Workers } from './workers.service';

@Module({
  imports: [DeploymentsModule],
  controllers: [WorkersController],
  providers: [Workers],
  exports: [Workers, DeploymentsModule],
})
export class WorkersModule {}
