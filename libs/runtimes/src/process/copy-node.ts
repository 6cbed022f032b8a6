import { execFileSync } from 'node:child_process';
import { copyFileSync, rmSync } from 'node:fs';
import { basename, dirname, join, normalize } from 'node:path';

const LIST_LIBRARIES = 'process.report.getReport().sharedObjects.join("\\n")';

/**
 * Copies Node into the folders `bin` and `lib` of `prefix`, for workers that cannot reach the original. The official build is
 * one file, but others, such as conda's, load shared libraries from the `lib` beside their `bin`.
 */
export function copyNode(node: string, prefix: string): void {
  const ownLib = join(node, '../../lib');
  // A new process is asked, because this one's report would look up the host name of each open socket.
  const libraries = execFileSync(node, ['-p', LIST_LIBRARIES], { encoding: 'utf8' })
    .split('\n')
    .filter((path) => dirname(normalize(path)) === ownLib);
  replaceWithCopy(node, join(prefix, 'bin/node'));
  for (const library of libraries) replaceWithCopy(library, join(prefix, 'lib', basename(library)));
}

/** Workers that outlived the last server may still be running the old file, so it must not be written to. */
function replaceWithCopy(source: string, target: string): void {
  rmSync(target, { force: true });
  copyFileSync(source, target);
}
