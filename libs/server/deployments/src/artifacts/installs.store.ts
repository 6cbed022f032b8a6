import type { Queries } from '@berthage/platform';
import { chunksOf } from './artifacts.store';

export async function findInstallId(db: Queries, artifactId: string, platform: string): Promise<string | undefined> {
  return (await db.install.findUnique({ where: { artifactId_platform: { artifactId, platform } } }))?.id;
}

/** Does nothing if the artifact already has an install for this platform. */
export async function insertInstall(
  tx: Queries,
  install: Record<'id' | 'artifactId' | 'platform', string>,
  file: string,
): Promise<void> {
  const { count } = await tx.install.createMany({ data: install, skipDuplicates: true });
  if (count === 0) return;
  for await (const chunk of chunksOf(file))
    await tx.installChunk.createMany({ data: { installId: install.id, ...chunk } });
}

export async function* readInstall(db: Queries, installId: string): AsyncGenerator<Uint8Array> {
  for (let index = 0; ; index++) {
    const chunk = await db.installChunk.findUnique({ where: { installId_index: { installId, index } } });
    if (chunk === null) return;
    yield chunk.data;
  }
}
