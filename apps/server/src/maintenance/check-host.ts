import { accessSync, constants, existsSync, statfsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Check, failed, formatMemory, ok, warning } from '@berthage/contracts';
import { probeRuntime } from '@berthage/fleet';
import { misspeltSettings, type ServerRole, type Settings, StartupError } from '@berthage/platform';
import { heldKeyIds } from '@berthage/projects';
import { checkDatabase } from './check-database';
import { checkRedis } from './check-redis';
import { type Host, settingsOf } from './host';

const FULL_BELOW_MIB = 256;

/** What a server would find if it were started here, by this user and with these variables. It leaves nothing changed. */
export async function checkHost(host: Host, role: ServerRole): Promise<Check[]> {
  let settings: Settings;
  try {
    settings = settingsOf(host, role);
    heldKeyIds(settings);
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    return [failed('settings', error.message, 'Correct it and run this again, since the other checks depend on it.')];
  }
  const misspelt = misspeltSettings().join(' ');
  const folder = checkDataFolder(host.dataDir);
  return [
    misspelt ? warning('settings', misspelt, 'Correct the name, or unset it.') : ok('settings', 'All are valid'),
    folder,
    checkDisk(settings),
    ...(settings.isEmbedded && folder.status === 'failed' ? [] : await checkDatabase(settings)),
    ...(await checkRedis(settings)),
    ...(role === 'api' ? [] : await checkRuntime(settings)),
  ];
}

const nearestExisting = (path: string): string => (existsSync(path) ? path : nearestExisting(dirname(path)));

function checkDataFolder(dataDir: string): Check {
  const nearest = nearestExisting(dataDir);
  const stats = statSync(nearest);
  if (!stats.isDirectory()) return failed('data_folder', `${nearest} is not a folder`, 'Pass another --data-dir.');
  try {
    accessSync(nearest, constants.R_OK | constants.W_OK | constants.X_OK);
  } catch {
    return failed(
      'data_folder',
      `This user cannot write to ${nearest}`,
      'Run as its owner, or pass another --data-dir.',
    );
  }
  if (nearest !== dataDir) return ok('data_folder', `${dataDir} will be made on the first start`);
  if ((stats.mode & 0o077) === 0) return ok('data_folder', dataDir);
  return warning('data_folder', `Other users can enter ${dataDir}`, 'Close it to them with "chmod 700".');
}

function checkDisk({ server, scratchMib }: Settings): Check {
  const { bavail, bsize } = statfsSync(nearestExisting(server.dataDir));
  const freeMib = Math.floor((bavail * bsize) / 2 ** 20);
  const detail = `${(freeMib / 1024).toFixed(1)} GB free for the data folder`;
  const fix = 'Free some space, or move the data folder';
  if (freeMib < FULL_BELOW_MIB) return failed('disk', detail, `${fix}.`);
  if (freeMib >= scratchMib || server.role === 'api') return ok('disk', detail);
  return warning(
    'disk',
    `${detail}, and one worker may write ${formatMemory(scratchMib)}`,
    `${fix}, or lower BERTHAGE_SCRATCH_MIB.`,
  );
}

async function checkRuntime(settings: Settings): Promise<Check[]> {
  let lines: readonly string[];
  try {
    lines = await probeRuntime(settings);
  } catch (error) {
    const fix = {
      process: 'Set BERTHAGE_ENFORCEMENT=watchdog or BERTHAGE_SANDBOX=none to do without the part that fails.',
      docker: 'Start Docker, and check DOCKER_HOST and that this user may use its socket.',
      kubernetes: "Check KUBECONFIG, or the pod's service account and its role.",
    }[settings.runtime];
    return [failed('runtime', (error as Error).message, fix)];
  }
  if (settings.runtime !== 'process') return [ok('runtime', lines.join('. '))];

  const said = (label: string): string => lines.find((line) => line.startsWith(label))?.slice(label.length) ?? '';
  const [limits, confinement, throttled] = [said('Limits: '), said('Confinement: '), said('Warning: ')];
  const delegate = 'Give the server a cgroup of its own: systemd-run --user --scope -p Delegate=yes berthage server';
  return [
    limits.startsWith('watchdog')
      ? warning('limits', limits, settings.enforcement === 'watchdog' ? 'Unset BERTHAGE_ENFORCEMENT.' : delegate)
      : throttled
        ? warning('limits', `${limits}; ${throttled}`, 'Remove the soft limit (MemoryHigh=).')
        : ok('limits', limits),
    confinement.includes('bubblewrap;')
      ? ok('confinement', confinement)
      : warning(
          'confinement',
          confinement,
          settings.sandbox === 'none' ? 'Unset BERTHAGE_SANDBOX.' : 'Install bubblewrap, and allow user namespaces.',
        ),
  ];
}
