import { dirname, join, resolve } from 'node:path';
import { parse } from 'jsonc-parser';
import { globSync } from 'tinyglobby';
import { z } from 'zod';
import { isFile, readConfig, Texts } from './project-files';

const Tsconfig = z.object({
  extends: z.union([z.string().transform((one) => [one]), Texts]),
  references: z.array(z.object({ path: z.string() })).catch([]),
});

/** The configurations that a package's own extend, however indirectly, and those of the projects that they refer to. */
export function tsconfigsNeededBy(
  folder: string,
  localPackages: ReadonlyMap<string, string>,
): { bases: string[]; references: string[] } {
  const own = globSync('tsconfig*.json', { cwd: folder }).map((name) => join(folder, name));
  const all = new Set(own);
  const references = [];
  for (const path of all) {
    const config = readConfig(path, parse, Tsconfig);
    for (const base of config?.extends ?? []) {
      const [, packageName = '', rest = ''] = /^((?:@[^/]+\/)?[^/]+)(.*)$/.exec(base) ?? [];
      const packageFolder = localPackages.get(packageName);
      const named = base.startsWith('.') ? resolve(dirname(path), base) : packageFolder && join(packageFolder, rest);
      const found = named && configAt(named);
      if (found) all.add(found);
    }
    // References are not inherited.
    if (own.includes(path))
      references.push(...(config?.references ?? []).flatMap((to) => configAt(resolve(folder, to.path)) ?? []));
  }
  return { bases: [...all].slice(own.length), references };
}

function configAt(path: string): string | undefined {
  return [path, `${path}.json`, join(path, 'tsconfig.json')].find(isFile);
}
