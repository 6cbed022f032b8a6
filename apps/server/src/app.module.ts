import { AccessModule } from '@berthage/access';
import { CatalogueModule } from '@berthage/catalogue';
import { FleetModule } from '@berthage/fleet';
import { InsightsModule, MeterModule } from '@berthage/insights';
import { type DatabaseAddress, PlatformModule, type Settings } from '@berthage/platform';
import { RecoveryModule } from '@berthage/recovery';
import { ResizingModule } from '@berthage/resizing';
import { DispatcherModule, WebhooksModule } from '@berthage/webhooks';
import { WorkerApiModule } from '@berthage/worker-api';
import { type DynamicModule, Module } from '@nestjs/common';

@Module({})
export class AppModule {
  static with(settings: Settings, address: DatabaseAddress): DynamicModule {
    const { role } = settings.server;
    const api =
      role === 'controller'
        ? []
        : [
            AccessModule,
            CatalogueModule,
            RecoveryModule,
            InsightsModule,
            ResizingModule,
            WebhooksModule,
            WorkerApiModule,
          ];
    const controller = role === 'api' ? [] : [FleetModule, MeterModule, DispatcherModule];
    return {
      module: AppModule,
      imports: [PlatformModule.with(settings, address), ...api, ...controller],
    };
  }
}
