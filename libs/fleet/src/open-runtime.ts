import { join } from 'node:path';
import { type Database, type Log, type Settings, StartupError } from '@berthage/platform';
import {
  ContainerRuntime,
  DockerEngine,
  loadKubernetesEngine,
  ProcessRuntime,
  type Runtime,
  type Warn,
} from '@berthage/runtimes';

export async function openRuntime(settings: Settings, database: Database, log: Log): Promise<Runtime> {
  const { runtime, scratchMib, maxWorkerProcesses, workerImage, startTimeoutMs } = settings;
  const { dataDir } = settings.server;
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

  const shared = { installationId: await installationId(database), scratchMib };
  const warn: Warn = (message, fields) => log.warn(message, fields);
  try {
    const engine =
      runtime === 'docker'
        ? await DockerEngine.connect({ ...settings.docker, ...shared, maxWorkerProcesses }, warn)
        : await (await loadKubernetesEngine()).connect({ ...settings.kubernetes, ...shared }, warn);
    return await ContainerRuntime.open(engine, {
      bundlesDir: join(dataDir, 'bundles'),
      workerImage,
      startTimeoutMs,
      warn,
    });
  } catch (error) {
    const what = runtime === 'docker' ? `Docker at ${settings.docker.host}` : 'Kubernetes';
    throw new StartupError(`Cannot use ${what}: ${(error as Error).message}`);
  }
}

/** Random, and as old as the database. Installations that share an engine must not take each other's workers for orphans. */
async function installationId({ queries }: Database): Promise<string> {
  const [first] = await queries.$queryRaw<
    [{ id: string }]
  >`SELECT id FROM _prisma_migrations ORDER BY started_at, migration_name LIMIT 1`;
  return first.id;
}
