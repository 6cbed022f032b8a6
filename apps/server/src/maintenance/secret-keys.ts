import type { Settings } from '@berthage/platform';
import { heldKeyIds, keyFileIn } from '@berthage/projects';
import type pg from 'pg';

export interface KeysInUse {
  /** The keys that the stored secrets are encrypted under. */
  secretKeyIds: string[];
  /** Those of them that a server with these settings would lack. */
  missingKeyIds: string[];
}

export async function keysInUse(session: pg.ClientBase, settings: Settings): Promise<KeysInUse> {
  const { rows } = await session.query<{ id: string }>(
    'SELECT DISTINCT master_key_id AS id FROM project_keys ORDER BY 1',
  );
  const [secretKeyIds, held] = [rows.map(({ id }) => id), heldKeyIds(settings)];
  return { secretKeyIds, missingKeyIds: secretKeyIds.filter((id) => !held.includes(id)) };
}

export function howToAddKeys({ server }: Settings): string {
  return `Copy the original secret-key file to ${keyFileIn(server.dataDir)}, or set BERTHAGE_SECRET_KEY as it was.`;
}
