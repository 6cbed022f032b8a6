import { type Check, warning } from '@berthage/contracts';
import {
  misspeltSettings,
  readDatabaseUrl,
  readSecretKeys,
  readTraceProtocol,
  refuseIfThrown,
  type ServerOptions,
  Settings,
} from '@berthage/platform';
import { heldKeyIds } from '@berthage/projects';

/** Throws a `StartupError` with a line for each bad setting, also for those that other modules read. */
export function readAllSettings(server: ServerOptions): Settings {
  refuseIfThrown(readTraceProtocol);
  refuseIfThrown(() => heldKeyIds({ secretKeys: readSecretKeys(), server }));
  return new Settings(server);
}

export function checkSettingNames(): Check[] {
  const misspelt = misspeltSettings().join(' ');
  return misspelt ? [warning('settings', misspelt, 'Correct the name, or unset it.')] : [];
}

export function checkDatabaseUrl({ databaseUrl }: Settings): Check[] {
  const warnings = databaseUrl === undefined ? [] : readDatabaseUrl(databaseUrl).warnings;
  return warnings.map(({ detail, fix }) => warning('database_url', detail, fix));
}
