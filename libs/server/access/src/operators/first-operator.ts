import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type Database, newId, type Settings } from '@berthage/platform';
import { issueCredential } from '../credentials/credentials.store';
import { insertOrg } from '../orgs/orgs.store';

/** On the first start, creates an operator who owns the organization `default`, and returns their id. */
export async function createFirstOperator(database: Database, settings: Settings): Promise<string | undefined> {
  return database.transaction(async (tx) => {
    // Servers that start together must not each make one.
    await tx.$executeRaw`LOCK TABLE users IN SHARE ROW EXCLUSIVE MODE`;
    if (await tx.user.findFirst({ select: { id: true } })) return undefined;

    const { id } = await tx.user.create({ data: { id: newId('usr'), name: 'admin', operator: true } });
    await insertOrg(tx, 'default', id);
    const key = { kind: 'personal_key', name: 'admin-token', userId: id, createdBy: id } as const;
    const { token } = await issueCredential(tx, key, settings.adminToken);
    // Written before the commit, so that there is never an operator whose key is lost.
    writeFileSync(join(settings.server.dataDir, 'admin-token'), `${token}\n`, { mode: 0o600 });
    return id;
  });
}
