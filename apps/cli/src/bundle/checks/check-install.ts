import { join, resolve } from 'node:path';
import { callsOf } from '@berthage/contracts';
import { foldersAbove, isFile, isWithin } from '../project-files';
import { MAY_RUN_ELSEWHERE } from '../read-install';
import { NPM_CI } from '../scripts';
import type { Contents, Finding } from './contents';
import { explainMissing } from './explain-missing';
import { commandsFor } from './suggest-install';

const LOCKED_INSTALLS = [
  { call: NPM_CI, lockfiles: ['package-lock.json', 'npm-shrinkwrap.json'], writtenBy: 'npm install' },
  { call: /\bpnpm\S* (install|i) .*--frozen-lockfile( |$)/, lockfiles: ['pnpm-lock.yaml'], writtenBy: 'pnpm install' },
  { call: /^uv sync .*--(frozen|locked)( |$)/, lockfiles: ['uv.lock'], writtenBy: 'uv lock' },
];
const PIP_REQUIREMENTS = /\bpip3? install (?:.* )?(?:-r|--requirement) ([^/\s][^\s:]*)(?: |$)/;

/** Looks for the lockfile or the list that the install reads. Only its first call is checked, since that may make what a later one needs. */
export function checkInstall(contents: Contents): Finding[] {
  const [first] = callsOf(contents.manifest.install ?? '') ?? [];
  if (!first?.isRequired) return [];
  const call = first.words.join(' ');
  if (MAY_RUN_ELSEWHERE.test(call)) return [];
  const folder = resolve(contents.folder, first.folder);
  const message = missingRequirements(contents, call, folder) ?? missingLockfile(contents, call, folder);
  return message === undefined ? [] : [{ message, isSure: true }];
}

function missingRequirements(contents: Contents, call: string, folder: string): string | undefined {
  const list = PIP_REQUIREMENTS.exec(call)?.[1];
  if (list === undefined || contents.has(resolve(folder, list))) return undefined;
  return `The install reads ${explainMissing(contents, resolve(folder, list))}`;
}

function missingLockfile(contents: Contents, call: string, folder: string): string | undefined {
  const locked = LOCKED_INSTALLS.find((one) => one.call.test(call));
  if (locked === undefined) return undefined;
  const candidates = [folder, ...foldersAbove(folder)]
    .filter((one) => isWithin(contents.top, one))
    .flatMap((one) => locked.lockfiles.map((name) => join(one, name)));
  if (candidates.some((path) => contents.has(path))) return undefined;
  const leftOut = candidates.find(isFile);
  if (leftOut !== undefined) return `"${call}" needs ${explainMissing(contents, leftOut)}`;

  const { node } = contents;
  const fix =
    call.startsWith('npm') && node.manager !== 'npm'
      ? `This project uses ${node.manager}, so write "install: ${commandsFor(node).production}" in berthage.yaml.`
      : `Run "${locked.writtenBy}" to write one, and deploy again.`;
  return `"${call}" needs a ${locked.lockfiles[0] ?? ''}, and the project has none. ${fix}`;
}
