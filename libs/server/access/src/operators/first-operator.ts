import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Database, Settings } from '@berthage/platform';
import { issueCredential } from '../credentials/credentials.store';
import { insertOrg } from '../orgs/orgs.store';
import { insertFirstOperator } from './operators.store';

/** On the first start, creates an operator who owns the organization `default`, and returns their id. */
export async function createFirstOperator(database: Database, settings: Settings): Promise<string | undefined> {
  return database.transaction(async (tx) => {
    const operator = await insertFirstOperator(tx);
    if (operator === undefined) return undefined;

    const { id } = operator;
    await insertOrg(tx, 'default', id);
    const key = { kind: 'personal_key', name: 'admin-token', userId: id, createdBy: id } as const;
    const { token } = await issueCredential(tx, key, settings.adminToken);
    // The file is written before the commit, so that there is never an operator whose key is lost.
    writeFileSync(join(settings.server.dataDir, 'admin-token'), `${token}\n`, { mode: 0o600 });
    return id;
  });
}
