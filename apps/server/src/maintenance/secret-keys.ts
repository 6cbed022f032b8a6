import type { Settings } from '@berthage/platform';
import { heldKeyIds, keyFileIn } from '@berthage/projects';
import type pg from 'pg';

/** The ids of the keys that stored secrets are encrypted under, and that a server with these settings would lack. */
export async function findMissingKeys(session: pg.ClientBase, settings: Settings): Promise<string[]> {
  const { rows } = await session.query<{ id: string }>(
    'SELECT DISTINCT master_key_id AS id FROM project_keys ORDER BY 1',
  );
  const held = heldKeyIds(settings);
  return rows.map(({ id }) => id).filter((id) => !held.includes(id));
}

export function howToAddKeys({ server }: Settings): string {
  return `Copy the original secret-key file to ${keyFileIn(server.dataDir)}, or set BERTHAGE_SECRET_KEY as it was.`;
}
