import { join } from 'node:path';
import { replacingItsShell } from '@berthage/contracts';
import { USE_INSTALLED } from '../install-script';
import { memoryVariables } from '../memory-variables';
import type { WorkerSpec } from '../runtime';
import { threadPoolVariables } from '../thread-pools';
import { type CgroupPaths, foldersOf } from './cgroups/locate';
import type { Confinement } from './confinement';
import type { Launch } from './launch';
import { LogFiles } from './log-files';
import type { Toolchain } from './toolchain';
import type { WorkFolder } from './work-folder';

const SECRET_PREFIX = 'BERTHAGE_SECRET_';

interface Host {
  folder: WorkFolder;
  confinement: Confinement;
  toolchain: Toolchain;
  dataDir: string;
}

/** What a worker's supervisor is to run: the command in its sandbox, with the folders and the variables that it may see. */
export function workerLaunch(spec: WorkerSpec, cgroup: CgroupPaths | null, host: Host): Launch {
  const { id, projectId, size, secrets = {} } = spec;
  const { folder, confinement, toolchain } = host;
  const [home, scratch] = [folder.workerFolder(id), folder.scratchFolder(id)];
  const code = folder.artifactFolder(projectId, spec.artifactId);
  const cgroupFolders = cgroup ? foldersOf(cgroup) : [];
  return {
    command: confinement.wrap(inShell(spec.command, Object.keys(secrets)), folder.uidOf(projectId), {
      readOnly: [code, folder.bin, folder.lib, ...cgroupFolders],
      writable: [scratch],
      hidden: [host.dataDir],
      temporary: scratch,
    }),
    cwd: code,
    env: {
      ...toolchain.variablesFor(code),
      HOME: scratch,
      TMPDIR: scratch,
      LANG: 'C.UTF-8',
      ...memoryVariables(spec),
      ...threadPoolVariables(size, secrets),
      ...(cgroup && { BERTHAGE_CGROUP_DIR: cgroup.folders.memory }),
      ...(cgroup?.folders.cpu && { BERTHAGE_CPU_CGROUP_DIR: cgroup.folders.cpu }),
      ...spec.env,
      ...disguised(secrets),
    },
    cgroupFolders,
    exitFile: join(home, 'exit'),
    logs: new LogFiles(home),
  };
}

/** A secret named LD_PRELOAD must not act on the supervisor, which may be root. `inShell` gives each its name back. */
function disguised(secrets: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(secrets).map(([name, value]) => [SECRET_PREFIX + name, value]));
}

/** This shell runs as the tenant, so it is here that the tenant's variables and programs come into effect. */
function inShell(command: string, secretNames: readonly string[]): string[] {
  const unusable = secretNames.find((name) => !/^[A-Za-z_]\w*$/.test(name));
  if (unusable !== undefined) throw new Error(`${JSON.stringify(unusable)} cannot be the name of a variable`);
  const exports = secretNames.map(
    (name) => `export ${name}="$${SECRET_PREFIX}${name}"; unset ${SECRET_PREFIX}${name}; `,
  );
  const ownPath = 'export PATH="$BERTHAGE_OWN_PATH:$PATH"; unset BERTHAGE_OWN_PATH; ';
  return ['/bin/sh', '-c', `${ownPath}${USE_INSTALLED}\n${exports.join('')}${replacingItsShell(command)}`];
}
