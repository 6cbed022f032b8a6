import { type Check, failed, ok } from '@berthage/contracts';
import { type ServerRole, type Settings, StartupError } from '@berthage/platform';
import { type Host, serverOptionsOf } from '../maintenance/host';
import { checkDataFolder, checkDisk } from './check-data-folder';
import { checkDatabase } from './check-database';
import { checkRedis } from './check-redis';
import { checkRuntime } from './check-runtime';
import { checkDatabaseUrl, checkSettingNames, readAllSettings } from './check-settings';
import type { Finding } from './finding';

/** What a server would find if it were started here, by this user and with these variables. It leaves nothing changed. */
export async function checkHost(host: Host, role: ServerRole): Promise<Check[]> {
  const findings = await findAll(host, role);
  return findings.map(({ name, status, detail, fix }) => ({ name, status, detail, fix }) as Check);
}

async function findAll(host: Host, role: ServerRole): Promise<Finding[]> {
  const folder = checkDataFolder(host.dataDir);
  let settings: Settings;
  try {
    settings = readAllSettings(serverOptionsOf(host, role));
  } catch (error) {
    if (!(error instanceof StartupError)) throw error;
    const fix = 'Correct it and run this again, since the other checks depend on it.';
    const problems = error.message.split('\n').map((problem) => failed('settings', problem, fix));
    return [...checkSettingNames(), ...problems, folder];
  }
  const [names = ok('settings', 'All are valid')] = checkSettingNames();
  return [
    names,
    folder,
    checkDisk(settings),
    ...checkDatabaseUrl(settings),
    ...(settings.isEmbedded && folder.status === 'failed' ? [] : await checkDatabase(settings)),
    ...(await checkRedis(settings)),
    ...(role === 'api' ? [] : await checkRuntime(settings)),
  ];
}
