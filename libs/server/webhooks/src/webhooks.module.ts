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

/** The controller role's part. */
@Module({ imports: [SecretsModule], providers: [Dispatcher, Outbound] })
export class DispatcherModule {}
