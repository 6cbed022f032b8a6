import { createReadStream } from 'node:fs';
import type { Queries } from '@berthage/platform';
import { CHUNK_BYTES } from './artifacts.store';

export async function findInstallId(db: Queries, artifactId: string, platform: string): Promise<string | undefined> {
  return (await db.install.findUnique({ where: { artifactId_platform: { artifactId, platform } } }))?.id;
}

/** The first result for an artifact and a platform stands. */
export async function insertInstall(
  tx: Queries,
  install: Record<'id' | 'artifactId' | 'platform', string>,
  file: string,
): Promise<void> {
  const { count } = await tx.install.createMany({ data: install, skipDuplicates: true });
  if (count === 0) return;
  let index = 0;
  for await (const data of createReadStream(file, { highWaterMark: CHUNK_BYTES }) as AsyncIterable<Buffer<ArrayBuffer>>)
    await tx.installChunk.createMany({ data: { installId: install.id, index: index++, data } });
}

export async function* readInstall(db: Queries, installId: string): AsyncGenerator<Uint8Array> {
  for (let index = 0; ; index++) {
    const chunk = await db.installChunk.findUnique({ where: { installId_index: { installId, index } } });
    if (chunk === null) return;
    yield chunk.data;
  }
}
