import type { Queries } from '@berthage/platform';

export const CHUNK_BYTES = 1024 * 1024;

export async function insertChunks(
  tx: Queries,
  artifactId: string,
  chunks: AsyncIterable<Buffer<ArrayBuffer>>,
): Promise<void> {
  let index = 0;
  for await (const data of chunks) await tx.artifactChunk.createMany({ data: { artifactId, index: index++, data } });
}

/** The packed bytes of an artifact, a chunk at a time. */
export async function* readArtifact(db: Queries, artifactId: string): AsyncGenerator<Uint8Array> {
  for (let index = 0; ; index++) {
    const chunk = await db.artifactChunk.findUnique({ where: { artifactId_index: { artifactId, index } } });
    if (chunk === null) return;
    yield chunk.data;
  }
}
