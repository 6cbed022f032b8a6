import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

const PACKAGE_FOLDER = /^.*\/node_modules\/(@[^/]+\/)?[^/]+/;

function noticeOf(folder) {
  const read = (file) => readFileSync(join(folder, file), 'utf8');
  const { name, version, license } = JSON.parse(read('package.json'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map(read)].join('\n\n');
}

/** A rolldown plugin that lists the bundled packages with their licenses, which have to go wherever their code goes. */
export const bundledLicenses = {
  name: 'bundled-licenses',
  generateBundle(_, files) {
    const modules = Object.values(files).flatMap(({ moduleIds = [] }) => moduleIds);
    const folders = new Set(modules.flatMap((id) => PACKAGE_FOLDER.exec(id)?.[0] ?? []));
    const source = [...folders]
      .sort()
      .map(noticeOf)
      .join(`\n${'-'.repeat(80)}\n\n`);
    this.emitFile({ type: 'asset', fileName: 'THIRD-PARTY-LICENSES.txt', source });
  },
};
