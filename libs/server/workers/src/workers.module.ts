import { DeploymentsModule } from '@berthage/deployments';
import { Outbound } from '@berthage/platform';
import { SecretsModule } from '@berthage/projects';
import { Module } from '@nestjs/common';
import { EndpointsController } from './endpoints/endpoints.controller';
import { Endpoints } from './endpoints/endpoints.service';
import { WorkersController } from './workers.controller';
import { Workers } from './workers.service';

@Module({
  imports: [DeploymentsModule, SecretsModule],
  controllers: [EndpointsController, WorkersController],
  providers: [Endpoints, Outbound, Workers],
  exports: [Outbound, Workers, DeploymentsModule, SecretsModule],
})
export class WorkersModule {}
