import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type Database, type Log, type Settings, StartupError } from '@berthage/platform';
import {
  ContainerRuntime,
  DockerEngine,
  type HostFacts,
  loadKubernetesEngine,
  ProcessRuntime,
  type Runtime,
  type Warn,
} from '@berthage/runtimes';
import { readInstallationId } from './installation.store';

export async function openRuntime(settings: Settings, database: Database, log: Log): Promise<Runtime> {
  const warn: Warn = (message, fields) => log.warn(message, fields);
  return open(settings, settings.server.dataDir, await readInstallationId(database.queries), warn);
}

export interface RuntimeFacts {
  summary: string;
  /** Only of the process runtime. */
  host: HostFacts | undefined;
}

/** Opens a runtime with a folder and an identity of its own, which adopts no worker. */
export async function probeRuntime(settings: Settings): Promise<RuntimeFacts> {
  const dataDir = mkdtempSync(join(tmpdir(), 'berthage-probe-'));
  try {
    const runtime = await open(settings, dataDir, randomUUID(), () => undefined);
    await runtime.close({ removeWorkers: settings.runtime === 'process' });
    return {
      summary: runtime.bootLines.join('. '),
      host: runtime instanceof ProcessRuntime ? runtime.host : undefined,
    };
  } finally {
    rmSync(dataDir, { recursive: true, force: true });
  }
}

async function open(settings: Settings, dataDir: string, installationId: string, warn: Warn): Promise<Runtime> {
  const { runtime, scratchMib, maxWorkerProcesses, workerImage, startTimeoutMs } = settings;
  if (runtime === 'process') {
    const { enforcement, sandbox, poolMemoryMib, firstWorkerUid } = settings;
    return new ProcessRuntime({
      dataDir,
      enforcement,
      sandbox,
      poolMemoryMib,
      firstWorkerUid,
      maxWorkerProcesses,
      scratchMib,
    });
  }

  try {
    const engine =
      runtime === 'docker'
        ? await DockerEngine.connect({ ...settings.docker, installationId, maxWorkerProcesses }, warn)
        : await (await loadKubernetesEngine()).connect({ ...settings.kubernetes, installationId, scratchMib }, warn);
    return new ContainerRuntime(engine, {
      bundlesDir: join(dataDir, 'bundles'),
      workerImage,
      startTimeoutMs,
      scratchMib,
      warn,
    });
  } catch (error) {
    const what = runtime === 'docker' ? `Docker at ${settings.docker.host}` : 'Kubernetes';
    throw new StartupError(`Cannot use ${what}: ${(error as Error).message}`);
  }
}
