import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { parse as parseToml } from 'smol-toml';
import { parse as parseYaml } from 'yaml';
import { foldersAbove, textOf } from '../project-files';
import type { Contents, Finding } from './contents';

const PARSERS: Record<string, (text: string) => unknown> = {
  'package.json': JSON.parse,
  'pnpm-workspace.yaml': parseYaml,
  'pyproject.toml': parseToml,
};

/** A broken file hides the workspace or the dependencies that it names, so it may be the cause of any other finding. */
export function checkConfigs(contents: Contents): Finding[] {
  const upwards = [contents.folder, ...foldersAbove(contents.folder)];
  const repository = upwards.findIndex((folder) => existsSync(join(folder, '.git')));
  return upwards.slice(0, repository === -1 ? undefined : repository + 1).flatMap((folder) =>
    Object.entries(PARSERS).flatMap(([name, parse]) => {
      const text = textOf(join(folder, name));
      try {
        if (text !== undefined) parse(text);
        return [];
      } catch (error) {
        const [cause] = (error as Error).message.split('\n');
        const message = `${contents.shown(join(folder, name))} cannot be read, so what it lists is not bundled: ${cause}`;
        return { message, isSure: false };
      }
    }),
  );
}
