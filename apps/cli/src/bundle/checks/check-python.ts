import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { startOf } from '@berthage/contracts';
import { foldersAbove, isFile, textOf } from '../project-files';
import type { Contents, Finding } from './contents';
import { explainMissing } from './explain-missing';

const TOP_LEVEL_IMPORT = /^(?:import|from) +(\w+)/gm;

/**
 * Looks for Python modules that the bundle lacks. These are only warnings, since the Python that workers run on may
 * have any package.
 */
export function checkPython(contents: Contents): Finding[] {
  return [...uninstalledLockfile(contents), ...ignoredModules(contents)].map((message) => ({ message, isSure: false }));
}

function uninstalledLockfile({ manifest, folder }: Contents): string[] {
  const isLocked =
    isFile(join(folder, 'pyproject.toml')) &&
    [folder, ...foldersAbove(folder)].some((one) => isFile(join(one, 'uv.lock')));
  if (!isLocked || manifest.install !== undefined || !/\b(uv|python[\d.]*) /.test(manifest.command)) return [];
  return [
    'Nothing installs the packages of uv.lock before a worker starts. Add "install: uv sync --frozen --no-dev" to berthage.yaml.',
  ];
}

/** Python's usual .gitignore leaves out `lib/`, which is also a common name for a project's own package. */
function ignoredModules(contents: Contents): string[] {
  const name = startOf(contents.manifest.command)?.script;
  if (!name?.endsWith('.py')) return [];
  const script = resolve(contents.folder, name);
  return [...(textOf(script) ?? '').matchAll(TOP_LEVEL_IMPORT)]
    .flatMap(([, module = '']) => [module, `${module}.py`].map((one) => join(dirname(script), one)))
    .filter((path) => existsSync(path) && !contents.hasModule(path))
    .map((path) => `${name} imports ${explainMissing(contents, path)}`);
}
