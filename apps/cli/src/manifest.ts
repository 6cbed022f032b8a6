import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { type Manifest, MANIFEST_FILE, parseManifest } from '@berthage/contracts';
import { Failure } from './failure';

/** The nearest folder, at or above `start`, that has a manifest. */
export function findManifestFolder(start: string): string | undefined {
  for (let folder = resolve(start); ; folder = dirname(folder)) {
    if (existsSync(join(folder, MANIFEST_FILE))) return folder;
    if (folder === dirname(folder)) return undefined;
  }
}

export function readManifest(folder: string): Manifest {
  const path = join(folder, MANIFEST_FILE);
  if (!existsSync(path))
    throw new Failure(`There is no ${MANIFEST_FILE} in ${resolve(folder)}. "berthage init" writes one.`);
  const { manifest, error } = parseManifest(readFileSync(path));
  if (error !== undefined) throw new Failure(`${path} ${error}`);
  return manifest;
}
