import { Settings } from '@berthage/platform';
import { RecoverWorker } from '@berthage/recovery';
import { RunsModule } from '@berthage/runs';
import { ProcessRuntime, type Runtime } from '@berthage/runtimes';
import { Module } from '@nestjs/common';
import { Exits } from './exits.service';
import { Fleet } from './fleet.service';
import { HostGuard } from './host-guard';
import { HostedFleet } from './hosted/hosted-fleet';
import { Invoker } from './hosted/invoker';
import { Installs } from './installs';
import { Launcher } from './launcher';
import { LogCollector } from './log-collector';
import { ReconcileEnvironment } from './reconcile-environment.processor';
import { RUNTIME } from './runtime.token';
import { Sweeper } from './sweeper';

function openRuntime(settings: Settings): Runtime {
  const { enforcement, sandbox, poolMemoryMib, firstWorkerUid, maxWorkerProcesses, scratchMib } = settings;
  return new ProcessRuntime({
    dataDir: settings.server.dataDir,
    enforcement,
    sandbox,
    poolMemoryMib,
    firstWorkerUid,
    maxWorkerProcesses,
    scratchMib,
  });
}

@Module({
  imports: [RunsModule],
  providers: [
    { provide: RUNTIME, useFactory: openRuntime, inject: [Settings] },
    Exits,
    Fleet,
    HostedFleet,
    HostGuard,
    Installs,
    Invoker,
    Launcher,
    LogCollector,
    ReconcileEnvironment,
    RecoverWorker,
    Sweeper,
  ],
})
export class FleetModule {}
