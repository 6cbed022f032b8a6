import { accessSync, constants, existsSync, statfsSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { type Check, failed, formatMemory, ok, warning } from '@berthage/contracts';
import type { Settings } from '@berthage/platform';
import { fatal, type Finding } from './finding';

const FULL_BELOW_MIB = 256;

const nearestExisting = (path: string): string => (existsSync(path) ? path : nearestExisting(dirname(path)));

export function checkDataFolder(dataDir: string): Finding {
  const nearest = nearestExisting(dataDir);
  const stats = statSync(nearest);
  if (!stats.isDirectory()) return fatal('data_folder', `${nearest} is not a folder`, 'Pass another --data-dir.');
  try {
    accessSync(nearest, constants.R_OK | constants.W_OK | constants.X_OK);
  } catch {
    return fatal(
      'data_folder',
      `This user cannot write to ${nearest}`,
      'Run as its owner, or pass another --data-dir.',
    );
  }
  if (nearest !== dataDir) return ok('data_folder', `${dataDir} will be made on the first start`);
  if ((stats.mode & 0o077) === 0) return ok('data_folder', dataDir);
  return warning('data_folder', `Other users can enter ${dataDir}`, 'Close it to them with "chmod 700".');
}

export function checkDisk({ server, scratchMib }: Settings): Check {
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
