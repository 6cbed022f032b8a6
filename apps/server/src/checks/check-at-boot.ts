import { type DatabaseAddress, type Log, type Settings, StartupError } from '@berthage/platform';
import { connectPostgres, DatabaseUnusable } from '../connect-postgres';
import { checkDataFolder } from './check-data-folder';
import { checkPostgres } from './check-postgres';
import { checkRedis } from './check-redis';
import { checkDatabaseUrl, checkSettingNames } from './check-settings';
import { actOn, fatal, type Finding } from './finding';

/**
 * Makes those of the doctor's checks that are quick and disturb nothing, before the server has changed anything. Resolves
 * with the address of PostgreSQL, unless the database is the embedded one.
 */
export async function checkAtBoot(settings: Settings, log: Log): Promise<DatabaseAddress | undefined> {
  // These come first, since a misspelt name may be the cause of a failure.
  actOn([...checkSettingNames(), ...checkDatabaseUrl(settings)], log);
  const { databaseUrl, redisUrl, server } = settings;
  const folder = checkDataFolder(server.dataDir);
  const [postgres, redis] = await Promise.all([
    databaseUrl === undefined ? undefined : reachPostgres(databaseUrl, settings),
    redisUrl === undefined ? [] : checkRedis(settings),
  ]);
  actOn([...(folder.stopsBoot ? [folder] : []), ...(postgres?.findings ?? []), ...redis], log);
  return postgres?.address;
}

async function reachPostgres(
  url: string,
  settings: Settings,
): Promise<{ address?: DatabaseAddress; findings: Finding[] }> {
  try {
    const { address, route } = await connectPostgres(url, settings);
    return { address, findings: await address.inSession((session) => checkPostgres(session, route, settings)) };
  } catch (error) {
    if (error instanceof StartupError && !(error instanceof DatabaseUnusable)) throw error;
    const { detail, fix } = error instanceof DatabaseUnusable ? error : DatabaseUnusable.of(error as Error);
    return { findings: [fatal('database', detail, fix)] };
  }
}
