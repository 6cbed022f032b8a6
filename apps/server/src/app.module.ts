import { AccessModule } from '@berthage/access';
import { CatalogueModule } from '@berthage/catalogue';
import { FleetModule } from '@berthage/fleet';
import { InsightsModule, MeterModule } from '@berthage/insights';
import { MetricsModule } from '@berthage/metrics';
import { OffboardingModule } from '@berthage/offboarding';
import { type DatabaseAddress, type Log, PlatformModule, type Settings, type Tracing } from '@berthage/platform';
import { RecoveryModule } from '@berthage/recovery';
import { ResizingModule } from '@berthage/resizing';
import { RetentionModule } from '@berthage/retention';
import { SchedulerModule, SchedulesModule } from '@berthage/schedules';
import { SearchModule } from '@berthage/search';
import { DispatcherModule, WebhooksModule } from '@berthage/webhooks';
import { WorkerApiModule } from '@berthage/worker-api';
import { type DynamicModule, Module } from '@nestjs/common';

@Module({})
export class AppModule {
  static with(settings: Settings, address: DatabaseAddress, log: Log, tracing: Tracing): DynamicModule {
    const { role } = settings.server;
    const api =
      role === 'controller'
        ? []
        : [
            AccessModule,
            CatalogueModule,
            SchedulesModule,
            RecoveryModule,
            InsightsModule,
            ResizingModule,
            WebhooksModule,
            OffboardingModule,
            SearchModule,
            WorkerApiModule,
          ];
    const controller =
      role === 'api' ? [] : [FleetModule, MeterModule, SchedulerModule, DispatcherModule, RetentionModule];
    return {
      module: AppModule,
      imports: [PlatformModule.with(settings, address, log, tracing), MetricsModule, ...api, ...controller],
    };
  }
}
