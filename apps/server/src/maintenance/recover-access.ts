import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { issueRecoveryLink } from '@berthage/access';
import type { Link, User } from '@berthage/contracts';
import { appliedMigrations, Database, pendingMigrations, readMigrations, StartupError } from '@berthage/platform';
import { MIGRATIONS } from '../open-database';
import { type Host, settingsOf, withDatabase } from './host';

export function recoverAccess(host: Host, who: string | undefined): Promise<Link & { user: User }> {
  const settings = settingsOf(host);
  const addressFile = join(host.dataDir, 'url');
  const origin =
    settings.publicUrl ??
    (existsSync(addressFile) ? readFileSync(addressFile, 'utf8').trim() : `http://127.0.0.1:${settings.server.port}`);

  return withDatabase(settings, async (address) => {
    if (pendingMigrations(readMigrations(MIGRATIONS), await address.inSession(appliedMigrations)).length > 0)
      throw new StartupError('The database is empty, or older than this version. Start "berthage server" on it first.');
    const database = new Database(address);
    try {
      return await database.transaction((tx) => issueRecoveryLink(tx, who, origin));
    } finally {
      await database.onApplicationShutdown();
    }
  });
}
