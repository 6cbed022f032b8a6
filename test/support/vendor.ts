import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** Copies packages, and all that they depend on, from this repository's own. */
export function vendor(folder, names) {
  for (const name of names.filter(
    (one) => existsSync(`node_modules/${one}`) && !existsSync(join(folder, 'node_modules', one)),
  )) {
    const filter = (path) => !/\.(map|ts|mts|cts|mdx?)$/.test(path);
    cpSync(`node_modules/${name}`, join(folder, 'node_modules', name), { recursive: true, filter });
    vendor(
      folder,
      Object.keys(JSON.parse(readFileSync(`node_modules/${name}/package.json`, 'utf8')).dependencies ?? {}),
    );
  }
}
