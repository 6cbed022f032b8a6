import { basename, dirname, join, relative, resolve } from 'node:path';
import type { Start } from '@berthage/contracts';
import { type BundleFile, posix } from '../list-files';
import { LIFECYCLE_SCRIPT, readPackage } from '../project-files';
import { onlyFetches, packageScriptIn, realStartOf } from '../scripts';
import type { Contents, Finding } from './contents';
import { explainMissing } from './explain-missing';

/** Where installers put what they fetch. */
const INSTALLED = /(^|\/)(node_modules|\.venv|\.berthage)\//;

/** Looks for the files and the script that the command names. The server looks again after an install that may build them. */
export function checkCommand(contents: Contents): Finding[] {
  const { manifest, folder, top } = contents;
  const start = realStartOf(manifest.command, folder);
  if (start === undefined || installMayBuild(contents)) return [];

  const mayBeInstalled = (path: string): boolean =>
    manifest.install !== undefined && INSTALLED.test(posix(relative(top, path)));
  const missing = start.files
    .map((file) => resolve(folder, file))
    .find((path) => !mayBeInstalled(path) && !contents.hasModule(path));
  const message =
    missing === undefined
      ? missingScript(contents, start)
      : `The command needs ${explainMissing(contents, missing, { mayBeBuilt: true })}`;
  return message === undefined ? [] : [{ message, isSure: true }];
}

/** Whether the install may make files of the project's own. */
export function installMayBuild({ manifest, files }: Contents): boolean {
  return manifest.install !== undefined && (!onlyFetches(manifest.install) || files.some(buildsOnInstall));
}

function buildsOnInstall({ name, source, contents: edited }: BundleFile): boolean {
  if (basename(name) === 'binding.gyp') return true;
  if (basename(name) !== 'package.json' || INSTALLED.test(name)) return false;
  const fields = edited ? (JSON.parse(edited.toString()) as { scripts: object }) : readPackage(dirname(source));
  return Object.keys(fields?.scripts ?? {}).some((script) => LIFECYCLE_SCRIPT.test(script));
}

function missingScript(contents: Contents, start: Start): string | undefined {
  const name = start.words[0] === 'npm' ? packageScriptIn(start.words) : undefined;
  const folder = resolve(contents.folder, start.folder);
  const scripts = contents.has(join(folder, 'package.json')) ? readPackage(folder)?.scripts : undefined;
  if (name === undefined || scripts === undefined || Object.hasOwn(scripts, name)) return undefined;
  // Without a start script, npm runs server.js.
  if (name === 'start' && contents.has(join(folder, 'server.js'))) return undefined;
  return (
    `The command runs the script "${name}", which ${contents.shown(join(folder, 'package.json'))} does not have. ` +
    'Add it, or name the worker\'s file, as in "command: node worker.js".'
  );
}
