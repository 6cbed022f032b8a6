import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Database, newId, type Settings, StartupError } from '@berthage/platform';
import { insertOrg } from './access.store';
import { hashToken, newToken } from './tokens';

/** On the first start, creates an operator who owns the organization `default`. Says whether this was that start. */
export async function createFirstOperator(database: Database, settings: Settings): Promise<boolean> {
  if (settings.adminToken !== undefined && !/^[\x21-\x7e]{16,200}$/.test(settings.adminToken)) {
    throw new StartupError('BERTHAGE_ADMIN_TOKEN must be 16 to 200 printable ASCII characters, with no spaces.');
  }
  return database.transaction(async (tx) => {
    // Servers that start together must not each make one.
    await tx.$executeRaw`LOCK TABLE users IN SHARE ROW EXCLUSIVE MODE`;
    if (await tx.user.findFirst({ select: { id: true } })) return false;

    const token = settings.adminToken ?? newToken('pk');
    const user = await tx.user.create({ data: { id: newId('usr'), name: 'admin', operator: true } });
    await insertOrg(tx, 'default', user.id);
    await tx.credential.create({
      data: {
        id: newId('crd'),
        kind: 'personal_key',
        userId: user.id,
        name: 'admin-token',
        tokenHash: hashToken(token),
      },
    });
    // Written before the commit, so that there is never an operator whose key is lost.
    writeFileSync(join(settings.server.dataDir, 'admin-token'), `${token}\n`, { mode: 0o600 });
    return true;
  });
}
