import { createWriteStream, existsSync, mkdirSync, readdirSync, rmSync, statSync, utimesSync } from 'node:fs';
import { randomUUID } from 'node:crypto';
import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { ArtifactSource } from '../runtime';

/** A bundle is needed only from `prepare` until its container runs. */
const KEEP_UNUSED_MS = 60 * 60_000;

/** Packed bundles on the controller's disk, so that delivering one waits on no database. */
export class Bundles {
  constructor(private readonly folder: string) {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  fileOf(artifactId: string): string {
    return join(this.folder, artifactId);
  }

  async fetch(artifact: ArtifactSource): Promise<void> {
    const file = this.fileOf(artifact.id);
    if (!existsSync(file)) {
      const draft = join(this.folder, randomUUID());
      try {
        await pipeline(artifact.read(), createWriteStream(draft));
        await rename(draft, file);
      } finally {
        await rm(draft, { force: true });
      }
    }
    utimesSync(file, new Date(), new Date());
    for (const other of readdirSync(this.folder).map((name) => this.fileOf(name))) {
      const usedAt = statSync(other, { throwIfNoEntry: false })?.mtimeMs ?? Infinity;
      if (Date.now() - usedAt > KEEP_UNUSED_MS) rmSync(other, { force: true });
    }
  }
}
