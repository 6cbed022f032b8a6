import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** A new folder in `parent` with these files. An object is written as JSON, and undefined leaves a file out. */
export function projectWith(parent, files) {
  const folder = realpathSync(mkdtempSync(join(parent, 'project-')));
  for (const [name, value] of Object.entries(files).filter(([, value]) => value !== undefined)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(
      join(folder, name),
      typeof value === 'string' || Buffer.isBuffer(value) ? value : JSON.stringify(value),
    );
  }
  return folder;
}

export const manifest = (command, install) =>
  `command: ${JSON.stringify(command)}\n${install ? `install: ${JSON.stringify(install)}\n` : ''}`;

export const nodePackage = (name, fields) => ({ name, version: '1.0.0', private: true, type: 'module', ...fields });

/** A worker whose workflow `hello` returns `expression`. */
export const nodeWorker = (imports, expression) =>
  `import { serve, workflow } from '@berthage/sdk';\n${imports}\nawait serve({ workflows: [workflow('hello', () => ${expression})] });\n`;

export const pythonWorker = (imports, expression) =>
  `from berthage import serve, workflow\n${imports}\nserve([workflow("hello")(lambda _, ctx: ${expression})])\n`;

/** The agent imports util, which imports core, which imports shout from a registry. Nothing that it needs imports web. */
export function nodeWorkspace({ range = '*', install, command = 'node worker.js' } = {}) {
  const pnpm = range.startsWith('workspace:');
  return {
    '.git/HEAD': '',
    '.gitignore': 'node_modules/\ndist/\n',
    'README.md': 'The workspace',
    'package.json': nodePackage('root', pnpm ? {} : { workspaces: ['apps/*', 'packages/*'] }),
    'pnpm-workspace.yaml': pnpm ? 'packages:\n  - apps/*\n  - packages/*\ncatalog:\n  shout: ^1.0.0\n' : undefined,
    'apps/agent/berthage.yaml': manifest(command, install),
    'apps/agent/package.json': nodePackage('agent', { dependencies: { '@acme/util': range } }),
    'apps/agent/worker.js': nodeWorker("import { greet } from '@acme/util';", 'greet()'),
    'apps/web/package.json': nodePackage('web', { dependencies: { '@acme/util': range, unused: '1.0.0' } }),
    'apps/web/index.js': '',
    'packages/util/package.json': nodePackage('@acme/util', {
      exports: './index.js',
      dependencies: { '@acme/core': range },
    }),
    'packages/util/index.js': "import { word } from '@acme/core';\nexport const greet = () => word;",
    'packages/core/package.json': nodePackage('@acme/core', { dependencies: { shout: pnpm ? 'catalog:' : '^1.0.0' } }),
    'packages/core/index.js': "import { shout } from 'shout';\nexport const word = shout('hello');",
  };
}

/** Deploys a folder with the CLI, and returns the output of its workflow `hello`, or what the CLI said if it failed. */
export async function deployAndGreet(agent, cwd) {
  const deployed = await agent.cli('deploy --env production', { cwd });
  if (deployed.code !== 0) return deployed;
  const { output, error } = JSON.parse((await agent.cli('run hello --env production --json')).stdout);
  return error ?? output;
}
