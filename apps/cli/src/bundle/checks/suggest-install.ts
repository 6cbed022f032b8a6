import { join } from 'node:path';
import type { NodeProject, PackageManager } from '../node-project';
import { isFile } from '../project-files';

interface Commands {
  /** Installs development dependencies too, which a build needs. */
  all: string;
  production: string;
  build: string;
  buildPackage: (name: string) => string;
}

const COMMANDS: Record<PackageManager, Commands> = {
  npm: {
    all: 'npm ci',
    production: 'npm ci --omit=dev',
    build: 'npm run build',
    buildPackage: (name) => `npm run build --workspace ${name}`,
  },
  pnpm: {
    all: 'pnpm install --frozen-lockfile',
    production: 'pnpm install --frozen-lockfile --prod',
    build: 'pnpm run build',
    buildPackage: (name) => `pnpm --filter ${name}... run build`,
  },
  yarn: {
    all: 'yarn install --frozen-lockfile',
    production: 'yarn install --frozen-lockfile --production',
    build: 'yarn run build',
    buildPackage: (name) => `yarn workspace ${name} run build`,
  },
  'modern yarn': {
    all: 'yarn install --immutable',
    production: 'yarn workspaces focus --production',
    build: 'yarn run build',
    buildPackage: (name) => `yarn workspace ${name} run build`,
  },
  bun: {
    all: 'npx -y bun install --frozen-lockfile',
    production: 'npx -y bun install --frozen-lockfile --production',
    build: 'npm run build',
    buildPackage: (name) => `npm run build --workspace ${name}`,
  },
};

/** The commands that would work in this project's `install`. */
export function commandsFor({ manager, root }: NodeProject): Commands {
  const lacksLockfile = manager === 'npm' && !isFile(join(root, 'package-lock.json'));
  return { ...COMMANDS[manager], ...(lacksLockfile && { all: 'npm install', production: 'npm install --omit=dev' }) };
}
