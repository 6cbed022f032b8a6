import { join } from 'node:path';
import { NODE_SDK_FOLDER, PYTHON_SDK_PATH } from '@berthage/contracts';
import { type BundleFile, listFiles } from './list-files';
import { SDK_PACKAGES } from './sdk-packages';

export const NODE_SDK = { source: SDK_PACKAGES.typescript, inBundle: NODE_SDK_FOLDER };
export const PYTHON_SDK = {
  source: join(SDK_PACKAGES.python, 'src/berthage'),
  inBundle: `${PYTHON_SDK_PATH}/berthage`,
};

/** The SDKs that a project needs and has no copy of. */
export function sdksFor(files: readonly BundleFile[]): (typeof NODE_SDK)[] {
  const has = (folder: string): boolean => files.some(({ name }) => name.startsWith(`${folder}/`));
  const own = files.filter(({ name }) => !name.includes('node_modules/'));
  const usesPython = own.some(({ name }) => /(\.py|\.whl|pyproject\.toml|requirements\.txt)$/.test(name));
  const usesNode = !usesPython || own.some(({ name }) => /(\.[cm]?[jt]s|package\.json)$/.test(name));
  return [...(usesNode ? [NODE_SDK] : []), ...(usesPython ? [PYTHON_SDK] : [])].filter(
    ({ inBundle }) => !has(inBundle),
  );
}

export function withShippedSdks(files: readonly BundleFile[]): BundleFile[] {
  const shipped = sdksFor(files).flatMap(({ source, inBundle }) =>
    listFiles(source, { useIgnoreFiles: false }).map((file) => ({ ...file, name: `${inBundle}/${file.name}` })),
  );
  return [...files, ...shipped];
}
