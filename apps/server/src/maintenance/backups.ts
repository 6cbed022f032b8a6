import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Readable, Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import {
  type BackupSummary,
  decodeBackup,
  dumpDatabase,
  encodeBackup,
  pendingMigrations,
  readMigrations,
  restoreDatabase,
  tally,
} from '@berthage/platform';
import { heldKeyIds, keyFileIn } from '@berthage/projects';
import { MIGRATIONS } from '../open-database';
import { type Host, settingsOf, withDatabase } from './host';
import { findMissingKeys, howToAddKeys } from './secret-keys';

export interface BackupReport extends BackupSummary {
  /** What is left for the operator to do. */
  notes: string[];
}

export function backUp(host: Host, to: Writable): Promise<BackupReport> {
  const settings = settingsOf(host);
  return withDatabase(settings, (address) =>
    address.inSession(async (session) => {
      const { entries, summary } = tally(dumpDatabase(session, host.version));
      await pipeline(encodeBackup(entries), to);
      const file = keyFileIn(host.dataDir);
      const key = settings.secretKeys.length === 0 && existsSync(file) ? file : "the server's BERTHAGE_SECRET_KEY";
      const note = `Its secrets open only with the key, which is not in it. Keep a copy of ${key}, in another place.`;
      return { ...summary, notes: [note] };
    }),
  );
}

export function restore(host: Host, from: Readable): Promise<BackupReport> {
  const settings = settingsOf(host);
  // A malformed key is refused now, and not after the commit.
  heldKeyIds(settings);
  const { entries, summary } = tally(decodeBackup(from));
  return withDatabase(
    settings,
    (address) =>
      address.inSession(async (session) => {
        await restoreDatabase(session, entries, readMigrations(MIGRATIONS));
        const missingKeyIds = await findMissingKeys(session, settings);
        const notes = [
          missingKeyIds.length > 0 &&
            `Before you start a server: its secrets need the key ${missingKeyIds.join(' and ')}, which is not here. ${howToAddKeys(settings)}`,
          !existsSync(join(host.dataDir, 'admin-token')) &&
            'All keys and passwords work as before. If you have none, "berthage auth recover" signs you in.',
        ];
        return { ...summary, notes: notes.filter((note) => note !== false) };
      }),
    { mayCreate: true },
  );
}

/** Reads it to the end, and needs no database. */
export async function checkBackup(from: Readable): Promise<BackupReport> {
  const { entries, summary } = tally(decodeBackup(from));
  for await (const entry of entries)
    if (entry.kind === 'berthage_backup') pendingMigrations(readMigrations(MIGRATIONS), entry.migrations, 'backup');
  return { ...summary, notes: [] };
}
