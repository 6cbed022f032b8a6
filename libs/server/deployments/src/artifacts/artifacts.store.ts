import { createReadStream } from 'node:fs';
import { newId, type Prisma, type Queries, type Rows, Statement } from '@berthage/platform';

const CHUNK_BYTES = 1024 * 1024;

export type NewArtifact = Omit<Prisma.ArtifactCreateManyInput, 'id'>;

/** If the project already has an artifact with this digest, that one is returned. An image has no `file`. */
export async function saveArtifact(tx: Queries, fields: NewArtifact, file?: string): Promise<Rows.Artifact> {
  const { projectId, digest } = fields;
  const id = newId('art');
  // The update comes before the insert, so that retention either sees this upload or has already removed the old row.
  await tx.artifact.updateMany({ where: { projectId, digest }, data: { uploadedAt: new Date() } });
  const { count } = await tx.artifact.createMany({ data: { id, ...fields }, skipDuplicates: true });
  if (count === 1 && file !== undefined)
    for await (const chunk of chunksOf(file)) await tx.artifactChunk.createMany({ data: { artifactId: id, ...chunk } });
  return tx.artifact.findUniqueOrThrow({ where: { projectId_digest: { projectId, digest } } });
}

/**
 * Sums the bytes of a project's artifacts. Each counts as at least one chunk, so a limit on the sum also bounds their
 * number.
 */
const SUM_STORED_ARTIFACTS = new Statement<{ projectId: string }, { bytes: number }>(
  'sum-stored-artifacts',
  `SELECT coalesce(sum(greatest(packed_bytes, ${CHUNK_BYTES})), 0)::float8 AS bytes FROM artifacts WHERE project_id = @projectId`,
);

export async function sumStoredArtifacts(db: Queries, projectId: string): Promise<number> {
  return (await SUM_STORED_ARTIFACTS.one(db, { projectId })).bytes;
}

export async function isArtifactOf(db: Queries, projectId: string, id: string): Promise<boolean> {
  return (await db.artifact.count({ where: { id, projectId } })) > 0;
}

export async function findSdkCanGrow(db: Queries, id: string): Promise<boolean> {
  return (await db.artifact.count({ where: { id, sdkCanGrow: true } })) > 0;
}

export async function recordSdkCanGrow(db: Queries, id: string, sdkCanGrow: boolean): Promise<void> {
  await db.artifact.updateMany({ where: { id, sdkCanGrow: !sdkCanGrow }, data: { sdkCanGrow } });
}

/** The packed bytes of an artifact, a chunk at a time. */
export async function* readArtifact(db: Queries, artifactId: string): AsyncGenerator<Uint8Array> {
  for (let index = 0; ; index++) {
    const chunk = await db.artifactChunk.findUnique({ where: { artifactId_index: { artifactId, index } } });
    if (chunk === null) return;
    yield chunk.data;
  }
}

/** A file in numbered pieces, each to be stored as a row. */
export async function* chunksOf(file: string): AsyncGenerator<{ index: number; data: Buffer<ArrayBuffer> }> {
  const stream: AsyncIterable<Buffer<ArrayBuffer>> = createReadStream(file, { highWaterMark: CHUNK_BYTES });
  let index = 0;
  for await (const data of stream) yield { index: index++, data };
}
