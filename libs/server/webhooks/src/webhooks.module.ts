import { Outbound } from '@berthage/platform';
import { ProjectsModule, SecretsModule } from '@berthage/projects';
import { Module } from '@nestjs/common';
import { Dispatcher } from './dispatcher';
import { WebhooksController } from './webhooks.controller';
import { Webhooks } from './webhooks.service';

@Module({
  imports: [ProjectsModule, SecretsModule],
  controllers: [WebhooksController],
  providers: [Webhooks, Outbound],
})
export class WebhooksModule {}

/** Makes the deliveries. Only the controller role loads this module. */
@Module({ imports: [SecretsModule], providers: [Dispatcher, Outbound] })
export class DispatcherModule {}
