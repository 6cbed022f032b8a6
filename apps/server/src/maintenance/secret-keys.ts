import type { Settings } from '@berthage/platform';
import { findMasterKeyIdsInUse, heldKeyIds, keyFileIn } from '@berthage/projects';
import type pg from 'pg';

/** The ids of the keys that stored secrets are encrypted under, and that a server with these settings would lack. */
export async function findMissingKeys(session: pg.ClientBase, settings: Settings): Promise<string[]> {
  const inUse = await findMasterKeyIdsInUse(session);
  const held = heldKeyIds(settings);
  return inUse.filter((id) => !held.includes(id));
}

export function howToAddKeys({ server }: Settings): string {
  return `Copy the original secret-key file to ${keyFileIn(server.dataDir)}, or set BERTHAGE_SECRET_KEY as it was.`;
}
