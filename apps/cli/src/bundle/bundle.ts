import { realpathSync } from 'node:fs';
import { relative } from 'node:path';
import { Failure } from '../failure';
import { readManifest } from '../manifest';
import { checkCommand } from './checks/check-command';
import { checkConfigs } from './checks/check-configs';
import { checkInstall } from './checks/check-install';
import { checkNodeImports } from './checks/check-node-imports';
import { checkPython } from './checks/check-python';
import { Contents } from './checks/contents';
import { type BundleFile, listFiles, posix } from './list-files';
import { nodeNeeds } from './node-needs';
import { NodeProject } from './node-project';
import { foldersAbove, isWithin } from './project-files';
import { pythonNeeds } from './python-needs';
import { workspaceFiles } from './workspace-files';

export interface Bundle {
  files: BundleFile[];
  /** Lines for the user: what is uploaded beside the agent's folder, and what will probably not work. */
  notes: string[];
}

/**
 * The project's own files. It throws, with the cause and a fix, if the install or the worker is sure to miss one.
 *
 * An agent that needs more than its own folder is bundled from the nearest folder that holds it all, with every path as it
 * is on the disk. A manifest at the top then changes to the agent's folder, so the server needs to know nothing of workspaces.
 */
export function bundleOf(given: string): Bundle {
  const manifest = readManifest(given);
  const folder = realpathSync(given);
  const node = new NodeProject(folder, manifest);
  const needs = [nodeNeeds(node), pythonNeeds(folder, manifest.install ?? '')].filter((one) => one !== undefined);

  const paths = needs.flatMap(({ folders, files, edited }) => [...folders, ...files, ...edited.keys()]);
  const holdsAll = (candidate: string): boolean => paths.every((path) => isWithin(candidate, path));
  const top = [folder, ...foldersAbove(folder)].find(holdsAll) ?? folder;
  const packages = [...new Set([folder, ...needs.flatMap(({ folders }) => folders)])];
  const files = top === folder ? listFiles(folder) : workspaceFiles(top, packages, needs, node);

  const contents = new Contents(top, packages, files, node);
  const findings = [checkInstall, checkCommand, checkNodeImports, checkPython].flatMap((check) => check(contents));
  const refusal = findings.find(({ isSure }) => isSure);
  const unreadable = checkConfigs(contents);
  if (refusal) throw new Failure([...unreadable, refusal].map(({ message }) => message).join('\n'));

  const names = packages.map((path) => posix(relative(top, path)) || '.').join(', ');
  const warnings = [...unreadable, ...findings.slice(0, 1)].map(({ message }) => `Warning: ${message}`);
  return { files, notes: [...(top === folder ? [] : [`Bundling ${names} from ${top}`]), ...warnings] };
}
