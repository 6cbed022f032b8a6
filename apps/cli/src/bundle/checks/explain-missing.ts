import { existsSync } from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { type Exclusion, posix } from '../list-files';
import { isFolder, readPackage } from '../project-files';
import type { Contents } from './contents';
import { commandsFor } from './suggest-install';

/** Names a file that is not in the bundle, and says why, to end a sentence such as "The command needs …". */
export function whyMissing(contents: Contents, path: string): string {
  const exclusion = contents.exclusionOf(path);
  const name = contents.shown(path);
  if (exclusion === undefined)
    return `${name}, which ${existsSync(path) ? 'is not part of the bundle' : 'does not exist'}.`;
  if (exclusion.kind !== 'ignored') {
    const what = exclusion.kind === 'always' ? basename(exclusion.path) : 'a virtual environment';
    return `${name}, which is left out of the bundle, as ${what} always is.`;
  }
  const rule = `the rule "${exclusion.pattern}" in ${contents.shown(exclusion.ignoreFile)}`;
  return existsSync(path)
    ? `${name}, which ${rule} leaves out of the bundle.`
    : `${name}, which does not exist, and which ${rule} would leave out of the bundle.`;
}

/** `whyMissing`, and what to do about it. */
export function explainMissing(contents: Contents, path: string, { mayBeBuilt = false } = {}): string {
  const exclusion = contents.exclusionOf(path);
  const fixes = [];
  if (mayBeBuilt && exclusion?.kind !== 'always' && readPackage(contents.folder)?.scripts.build !== undefined) {
    const { all, build } = commandsFor(contents.node);
    fixes.push(`To build it on the server, write "install: ${all} && ${build}" in berthage.yaml.`);
  }
  if (exclusion) fixes.push(howToInclude(contents, path, exclusion));
  if (fixes.length === 0) fixes.push('Correct the path in berthage.yaml, or add an "install" that makes the file.');
  return [whyMissing(contents, path), ...fixes].join(' ');
}

function howToInclude(contents: Contents, path: string, exclusion: Exclusion): string {
  if (exclusion.kind === 'virtual environment')
    return 'Use "python3" in the command, and add an "install" to berthage.yaml that installs the packages.';
  if (exclusion.kind !== 'ignored') {
    return /\.env/i.test(basename(path))
      ? 'Set its variables with "berthage secret import", and take the file out of the command.'
      : 'Add an "install" to berthage.yaml that makes it.';
  }
  const owner = contents.packageOf(path);
  const pattern = `!/${posix(relative(owner, exclusion.path))}`;
  // One line in .berthageignore may not bring back a folder, since an ignore file further up also applies to each file
  // in it.
  const isOneLineEnough = !isFolder(path) && (exclusion.path === path || dirname(exclusion.ignoreFile) === owner);
  const lines = isOneLineEnough ? `the line "${pattern}"` : `the lines "${pattern}" and "${pattern}/**"`;
  return `To upload it, add ${lines} to ${contents.shown(join(owner, '.berthageignore'))}.`;
}
