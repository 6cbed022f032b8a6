import { execFile } from 'node:child_process';
import { opendirSync } from 'node:fs';

const KIB = 1024;

/** Bytes on disk by folder. `du` follows no link and stays on one file system, and a huge tree holds up only `du`. */
export function measureFolders(folders: readonly string[]): Promise<Map<string, number>> {
  const used = folders.filter(holdsAnything);
  if (used.length === 0) return Promise.resolve(new Map<string, number>());
  return new Promise((resolve) => {
    // Files vanish while it counts. It complains of those, and still prints its totals.
    execFile('/bin/sh', ['-c', 'exec du -skx "$@" 2>/dev/null', 'du', ...used], (_error, stdout) => {
      const rows = [...stdout.matchAll(/^(\d+)\t(.*)$/gm)];
      resolve(new Map(rows.map(([, kib, folder = '']) => [folder, Number(kib) * KIB])));
    });
  });
}

function holdsAnything(path: string): boolean {
  try {
    const folder = opendirSync(path);
    const first = folder.readSync();
    folder.closeSync();
    return first !== null;
  } catch {
    return false;
  }
}
