import { Database, Log, Settings } from '@berthage/platform';
import { FixRetries, RecoverWorker } from '@berthage/recovery';
import { RunsModule } from '@berthage/runs';
import { Module } from '@nestjs/common';
import { ControllerLock } from './controller-lock';
import { Exits } from './exits.service';
import { Fleet } from './fleet.service';
import { ResizeWorker } from './growth/resize-worker.processor';
import { HostGuard } from './host-guard';
import { HostedFleet } from './hosted/hosted-fleet';
import { Invoker } from './hosted/invoker';
import { Installer } from './installer';
import { Installs } from './installs';
import { Launcher } from './launcher';
import { LogCollector } from './log-collector';
import { openRuntime } from './open-runtime';
import { ReconcileEnvironment } from './reconcile-environment.processor';
import { RUNTIME } from './runtime.token';
import { ScratchDrains } from './scratch-drains';
import { Sweeper } from './sweeper';

@Module({
  imports: [RunsModule],
  providers: [
    { provide: RUNTIME, useFactory: openRuntime, inject: [Settings, Database, Log] },
    ControllerLock,
    Exits,
    FixRetries,
    Fleet,
    HostedFleet,
    HostGuard,
    Installer,
    Installs,
    Invoker,
    Launcher,
    LogCollector,
    ReconcileEnvironment,
    RecoverWorker,
    ResizeWorker,
    ScratchDrains,
    Sweeper,
  ],
})
export class FleetModule {}
