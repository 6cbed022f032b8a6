import { join } from 'node:path';
import { NODE_SDK_FOLDER } from '@berthage/contracts';
import { foldersAbove, isFile, packageFolderOf, readPackage, textOf } from '../project-files';
import type { Import } from '../scan-imports';
import { realStartOf } from '../scripts';
import { installMayBuild } from './check-command';
import type { Contents, Finding } from './contents';
import { explainMissing, whyMissing } from './explain-missing';
import { commandsFor } from './suggest-install';

/** With a loader or a condition, Node may find modules in other ways than the scan does. */
const CHANGES_RESOLUTION = /^(-r|-C|--(require|import|conditions|.*loader))/;

/** Looks for the modules without which the command's script cannot start. */
export function checkNodeImports(contents: Contents): Finding[] {
  const { manifest, folder, node } = contents;
  const start = realStartOf(manifest.command, folder);
  const isPlainNode = start?.program === 'node' && !start.words.some((word) => CHANGES_RESOLUTION.test(word));
  if (!isPlainNode || installMayBuild(contents)) return [];

  return node.scan.imports
    .filter(({ isEager, from }) => isEager && contents.has(from))
    .flatMap((imported) => {
      const { from, packageName } = imported;
      const problem = packageName ? packageProblem(contents, imported, packageName) : fileProblem(contents, imported);
      if (problem === undefined) return [];
      // The image that workers run on may have packages of its own, but not those of a workspace.
      const mayBeProvided = packageName !== undefined && contents.top === folder;
      return { message: `${contents.shown(from)} imports ${problem}`, isSure: !mayBeProvided && !node.scan.hasGuesses };
    });
}

function fileProblem(contents: Contents, { file }: Import): string | undefined {
  if (file === undefined || !isFile(file) || contents.hasModule(file) || dependenciesMayWrite(contents))
    return undefined;
  return explainMissing(contents, file, { mayBeBuilt: true });
}

/** A dependency's install script may generate code in the project, as Prisma's does. Only npm's lockfile says that none has one. */
function dependenciesMayWrite({ manifest, node }: Contents): boolean {
  if (manifest.install === undefined) return false;
  return textOf(join(node.root, 'package-lock.json'))?.includes('"hasInstallScript"') ?? true;
}

function packageProblem(contents: Contents, { from, file }: Import, name: string): string | undefined {
  const { node, folder } = contents;
  const isBundled = foldersAbove(from).some((above) => contents.has(join(above, 'node_modules', name, 'package.json')));
  if (isBundled || `node_modules/${name}` === NODE_SDK_FOLDER) return undefined;

  const importer = packageFolderOf(from) ?? folder;
  const local = node.localPackages.get(name);
  if (local === undefined) {
    if (contents.manifest.install !== undefined || !lists(importer, name)) return undefined;
    return `${name}, which is not in the bundle, and nothing installs it. Add "install: ${commandsFor(node).production}" to berthage.yaml.`;
  }
  if (!contents.packages.includes(local)) return undefined;

  const isListed = local === importer || lists(importer, name) || lists(node.root, name);
  if (!isListed && node.installer === 'npm' && importer === folder)
    return `${name}, which its package.json does not list, so it would not be installed. Run "npm install ${name}" in ${folder}.`;
  if (file === undefined || contents.hasModule(file)) return undefined;
  if (readPackage(local)?.scripts.build === undefined)
    return `${name}, whose code is ${explainMissing(contents, file)}`;

  const { all, buildPackage } = commandsFor(node);
  const install = node.workspace
    ? `${all} && ${buildPackage(name)}`
    : `(cd ${contents.shown(local)} && npm install && npm run build) && ${all}`;
  return `${name}, whose code is ${whyMissing(contents, file)} Build it on the server with "install: ${install}".`;
}

function lists(folder: string, name: string): boolean {
  const own = readPackage(folder);
  const groups = [own?.dependencies, own?.devDependencies, own?.optionalDependencies, own?.peerDependencies];
  return groups.some((group) => Object.hasOwn(group ?? {}, name));
}
