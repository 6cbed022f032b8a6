import { realpathSync } from 'node:fs';
import { relative } from 'node:path';
import type { Manifest } from '@berthage/contracts';
import { Failure } from '../failure';
import { readManifest } from '../manifest';
import { checkCommand } from './checks/check-command';
import { checkConfigs } from './checks/check-configs';
import { checkInstall } from './checks/check-install';
import { checkNodeImports } from './checks/check-node-imports';
import { checkPython } from './checks/check-python';
import { checkTokens } from './checks/check-tokens';
import { Contents } from './checks/contents';
import { type BundleFile, listFiles, posix } from './list-files';
import { nodeNeeds } from './node-needs';
import { NodeProject } from './node-project';
import { foldersAbove, isWithin, type Needs } from './project-files';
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
  const { node, needs, top } = layoutOf(folder, manifest);
  if (manifest.bundle !== undefined && top === folder) {
    throw new Failure(
      'berthage.yaml says "bundle: workspace", but the agent uses nothing outside its folder. ' +
        'See that the workspace lists this folder and that there is an "install", or remove the line.',
    );
  }
  const packages = [...new Set([folder, ...needs.flatMap(({ folders }) => folders)])];
  const files = top === folder ? listFiles(folder) : workspaceFiles(top, packages, needs, node);

  const contents = new Contents(top, packages, files, node);
  const findings = [checkInstall, checkCommand, checkNodeImports, checkPython].flatMap((check) => check(contents));
  const refusal = findings.find(({ isSure }) => isSure);
  const unreadable = checkConfigs(contents);
  if (refusal) {
    const causes = [...unreadable, refusal].map(({ message }) => message);
    throw new Failure([...causes, ...workspaceAdvice(folder)].join('\n'));
  }

  const names = packages.map((path) => posix(relative(top, path)) || '.').join(', ');
  const warnings = [...unreadable, ...findings.slice(0, 1), ...checkTokens(contents)].map(
    ({ message }) => `Warning: ${message}`,
  );
  return { files, notes: [...(top === folder ? [] : [`Bundling ${names} from ${top}`]), ...warnings] };
}

/** For a deploy that failed: a line on how to get the workspace bundled, if the agent has one and was bundled without it. */
export function workspaceAdvice(given: string): string[] {
  const manifest = readManifest(given);
  const folder = realpathSync(given);
  const { top } = layoutOf(folder, { ...manifest, bundle: 'workspace' });
  if (top === folder || layoutOf(folder, manifest).top !== folder) return [];
  return [
    `Only the agent's own folder was bundled. If it needs the lockfile or the packages of ${top}, add "bundle: workspace" to berthage.yaml.`,
  ];
}

/** `top` is the nearest folder that holds all that the agent needs. */
function layoutOf(folder: string, manifest: Manifest): { node: NodeProject; needs: Needs[]; top: string } {
  const node = new NodeProject(folder, manifest);
  const needs = [nodeNeeds(node), pythonNeeds(folder, manifest)].filter((one) => one !== undefined);
  const paths = needs.flatMap(({ folders, files, edited }) => [...folders, ...files, ...edited.keys()]);
  const holdsAll = (candidate: string): boolean => paths.every((path) => isWithin(candidate, path));
  return { node, needs, top: [folder, ...foldersAbove(folder)].find(holdsAll) ?? folder };
}
