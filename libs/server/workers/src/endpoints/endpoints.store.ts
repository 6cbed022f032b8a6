import type { Queries, Rows } from '@berthage/platform';

export function findEndpoint(db: Queries, environmentId: string): Promise<Rows.Endpoint | null> {
  return db.endpoint.findUnique({ where: { environmentId } });
}

export function saveEndpoint(
  tx: Queries,
  environmentId: string,
  settings: Pick<Rows.Endpoint, 'url' | 'timeoutMs' | 'sealedSecret'>,
): Promise<Rows.Endpoint> {
  const fields = { ...settings, updatedAt: new Date() };
  return tx.endpoint.upsert({ where: { environmentId }, create: { environmentId, ...fields }, update: fields });
}

export async function deleteEndpoint(tx: Queries, environmentId: string): Promise<void> {
  await tx.endpoint.deleteMany({ where: { environmentId } });
}
