import { readdirSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { create } from 'tar';
import { SDK_PACKAGES } from '../bundle/sdk-packages';
import { BUILD_SCRIPT } from '../dev/build';
import { javascriptTemplate } from './javascript-template';
import type { Has, Template } from './template';

declare const BERTHAGE_VERSION: string;

/**
 * The SDK is on no registry, and npm removes what package.json does not list. So the project holds the package as a file,
 * which installs alike on any machine. Its name does not end in .tgz, which the usual .gitignore for Node leaves out.
 */
const SDK_ARCHIVE = `berthage-sdk-${BERTHAGE_VERSION}.tar.gz`;

const PACKAGE = {
  private: true,
  type: 'module',
  scripts: {
    build: 'tsc',
    typecheck: 'tsc --noEmit',
    // Node 20 takes no pattern of files, and later versions take no folder.
    test: "tsc && node --enable-source-maps --test $(find dist -name '*.test.js')",
    [BUILD_SCRIPT]: 'tsc',
  },
  dependencies: { '@berthage/sdk': `file:${SDK_ARCHIVE}` },
  devDependencies: { '@types/node': '^20.19.0', typescript: '^6.0.3' },
};

const TSCONFIG = `{
  "compilerOptions": {
    "target": "es2023",
    "module": "nodenext",
    "types": ["node"],
    "strict": true,
    "skipLibCheck": true,
    "sourceMap": true,
    "rootDir": "src",
    "outDir": "dist"
  },
  "include": ["src"]
}
`;

const WORKFLOW = `import { tool, workflow } from '@berthage/sdk';

// Safe to repeat, so Berthage runs it again if its worker is killed in mid-call.
const lookUp = tool('look_up', { recoveryPolicy: 'idempotent_retry' }, async (name: string) => ({
  name,
  letters: name.length,
}));

export const hello = workflow('hello', async (input: { name?: string } | null, ctx) => {
  const name = await ctx.step('choose', () => input?.name ?? 'world');
  const { letters } = await ctx.call(lookUp, name);
  return { greeting: \`Hello, \${name}\`, letters };
});
`;

const WORKER = `import { serve } from '@berthage/sdk';
import { hello } from './hello.js';

await serve({ workflows: [hello] });
`;

const TEST = `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestRun } from '@berthage/sdk/testing';
import { hello } from './hello.js';

test('hello finishes after its worker is killed', async () => {
  const run = new TestRun(hello, { name: 'Berthage' });
  await run.killAt('look_up');
  assert.deepEqual(await run.finish(), { greeting: 'Hello, Berthage', letters: 8 });
});
`;

const IGNORED = 'node_modules/\ndist/\n.env\n';

export async function typescriptTemplate(has: Has, name: string): Promise<Template> {
  const files = {
    'package.json': `${JSON.stringify({ name, ...PACKAGE }, null, 2)}\n`,
    'tsconfig.json': TSCONFIG,
    'src/hello.ts': WORKFLOW,
    'src/hello.test.ts': TEST,
    'src/worker.ts': WORKER,
  };
  // These files work only together, while the JavaScript worker fits into any project, or is the one that is there.
  const own = [...Object.keys(files), 'worker.js'].filter(has);
  if (own.length > 0) {
    const note = `This folder has its own ${own.join(' and ')}, so the worker is plain JavaScript. For the TypeScript project, use an empty folder.`;
    return { ...javascriptTemplate(has), note };
  }
  const cwd = SDK_PACKAGES.typescript;
  const sdk = create({ cwd, prefix: 'package', gzip: true, portable: true, noMtime: true }, readdirSync(cwd));
  return {
    files: {
      ...files,
      [SDK_ARCHIVE]: await buffer(sdk),
      [has('.gitignore') ? '.berthageignore' : '.gitignore']: IGNORED,
    },
    command: 'node --enable-source-maps dist/worker.js',
    // Unlike `npm ci`, this also works before the project has a lockfile. It keeps to one that is there.
    install: 'npm install --include=dev && npm run build && npm prune --omit=dev',
    steps: ['npm install', 'npm test'],
    note: has('.gitignore') ? 'Check that your .gitignore lists node_modules/, dist/ and .env.' : undefined,
  };
}
