import { appendFileSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { bundleOf, workspaceAdvice } from '../../apps/cli/src/bundle/bundle';
import { manifest, nodePackage, nodeWorkspace, projectWith } from '../support/projects';

const parent = mkdtempSync(join(tmpdir(), 'berthage-bundle-'));
afterAll(() => rmSync(parent, { recursive: true }));

const namesIn = (folder) => bundleOf(folder).files.map(({ name }) => name);
const agentOf = (files) => join(projectWith(parent, files), 'apps/agent');
const OWN = ['berthage.yaml', 'package.json', 'worker.js'];
const NEEDED = [
  ...OWN.map((name) => `apps/agent/${name}`),
  'berthage.yaml',
  ...['core', 'util'].flatMap((name) => [`packages/${name}/index.js`, `packages/${name}/package.json`]),
];
const npm = { ...nodeWorkspace({ install: 'npm ci' }), 'package-lock.json': '{}' };
const rootWith = (fields) => ({ 'package.json': { ...npm['package.json'], ...fields } });

describe('an agent in a workspace', () => {
  test.each([
    ['npm', npm, ['package.json', 'package-lock.json']],
    [
      'pnpm, with a patch',
      {
        ...nodeWorkspace({ range: 'workspace:*', install: 'pnpm install --frozen-lockfile' }),
        'pnpm-workspace.yaml': Buffer.from(
          '\ufeffpackages:\r\n  - "*/*"\r\npatchedDependencies:\r\n  shout: fixes/a.patch\r\n',
          'utf16le',
        ),
        'pnpm-lock.yaml': '',
        'fixes/a.patch': '',
      },
      ['package.json', 'pnpm-workspace.yaml', 'pnpm-lock.yaml', 'fixes/a.patch'],
    ],
    [
      'npm, whose root has an install script, a package of its own and ignored settings',
      {
        ...npm,
        ...rootWith({ scripts: { postinstall: 'node tools/setup.js' }, devDependencies: { web: '*' } }),
        'tools/setup.js': "import './shared.js';",
        'tools/shared.js': '',
        'tools/other.js': '',
        '.npmrc': '_authToken=private',
        '.berthageignore': '.npmrc',
        'packages/util/.env': 'A=1',
        'packages/util/dist/old.js': '',
      },
      ['package.json', 'package-lock.json', 'tools/setup.js', 'tools/shared.js', 'apps/web/package.json'],
    ],
    [
      'Yarn 4, which wants to see every member',
      {
        ...nodeWorkspace({ install: 'yarn install --immutable' }),
        'yarn.lock': '__metadata:\n  version: 8',
        '.yarnrc.yml': '',
        '.yarn/releases/yarn.cjs': '',
        '.yarn/cache/unused.zip': '',
      },
      ['package.json', 'yarn.lock', '.yarnrc.yml', '.yarn/releases/yarn.cjs', 'apps/web/package.json'],
    ],
    [
      'npm, with a chain of tsconfig files',
      {
        ...npm,
        'apps/agent/berthage.yaml': manifest('node worker.js', 'npm ci && tsc'),
        'apps/agent/tsconfig.json': '// A comment\n{"extends": "../../tsconfig.node", }',
        'tsconfig.node.json': { extends: ['./config/base.json'] },
        'config/base.json': {},
        'tsconfig.json': {},
      },
      ['package.json', 'package-lock.json', 'apps/agent/tsconfig.json', 'tsconfig.node.json', 'config/base.json'],
    ],
  ])('of %s is bundled with what it needs and no more', (_, files, more) => {
    expect(namesIn(agentOf(files))).toEqual([...NEEDED, ...more].sort());
  });

  test("leaves out the author's node_modules, with its links, where nothing ignores it", () => {
    const agent = agentOf({ ...npm, '.gitignore': undefined, 'apps/agent/node_modules/a/index.js': '' });
    mkdirSync(join(agent, 'node_modules/@acme'));
    symlinkSync('../../../../packages/util', join(agent, 'node_modules/@acme/util'));
    expect(namesIn(agent)).toEqual([...NEEDED, 'package-lock.json', 'package.json'].sort());
  });

  test.each([
    [
      'was built into one file',
      { 'apps/agent/berthage.yaml': manifest('node worker.js'), 'apps/agent/worker.js': '' },
      [],
    ],
    [
      'needs nothing of it',
      {
        'apps/agent/berthage.yaml': manifest('node worker.js', 'npm install'),
        'apps/agent/package.json': nodePackage('agent'),
        'apps/agent/worker.js': '',
        'apps/agent/tsconfig.json': { extends: '../../tsconfig.json' },
        'tsconfig.json': {},
      },
      ['tsconfig.json'],
    ],
    ['has a lockfile of its own', { 'apps/agent/package-lock.json': '{}' }, ['package-lock.json']],
    [
      'takes a published package that is not built here',
      {
        'apps/agent/berthage.yaml': manifest('node worker.js', 'npm install'),
        'apps/agent/package.json': nodePackage('agent', { dependencies: { '@acme/util': '^1.0.0' } }),
        'packages/util/package.json': { name: '@acme/util', version: '1.0.0', main: 'dist/index.js' },
      },
      [],
    ],
  ])('is bundled alone if it %s', (_, files, more) => {
    expect(namesIn(agentOf({ ...npm, ...files }))).toEqual([...OWN, ...more].sort());
  });

  const installing = (install, fields, more = '') => ({
    ...npm,
    'apps/agent/berthage.yaml': manifest('node worker.js', install) + more,
    'apps/agent/package.json': nodePackage('agent', { dependencies: { shout: '1.0.0' }, ...fields }),
    'apps/agent/worker.js': "import 'shout';",
  });
  const UTIL = { '@acme/util': '*' };

  test.each([
    ['if [ -f package-lock.json ]; then npm ci; else npm install; fi'],
    ['npm ci --omit=dev || npm install --omit=dev'],
    ['npm install --package-lock-only && npm ci'],
    ['npm ci --prefix tools && npm install'],
    ['yarn install --frozen-lockfile'],
    ['npm install && (tsc || true)'],
    ['npm pkg delete devDependencies && npm install', { devDependencies: { '@acme/util': 'workspace:*' } }],
    ['npm pkg delete dependencies.@acme/util && npm install', { dependencies: UTIL }],
    ['npm install --omit=dev', { devDependencies: UTIL }],
    ['npm install', { optionalDependencies: UTIL }],
    ['npm install', { dependencies: { '@acme/util': '2.1.3' } }],
    ['npm install || true', { dependencies: UTIL }],
  ])('with the install %j and %j may work alone, and gets the root only if it asks', (install, fields) => {
    const agent = agentOf(installing(install, fields));
    expect(namesIn(agent)).toEqual(OWN);
    expect(workspaceAdvice(agent)).toEqual([expect.stringContaining('add "bundle: workspace"')]);
    appendFileSync(join(agent, 'berthage.yaml'), 'bundle: workspace');
    expect(namesIn(agent)).toContain('package-lock.json');
    expect(workspaceAdvice(agent)).toEqual([]);
  });

  test.each([
    ['npm clean-install'],
    ['npm install -g npm@11 && npm ci'],
    ['npm ci || npm install', { dependencies: UTIL }],
    ['if [ -f package-lock.json ]; then npm ci; else npm install; fi', { dependencies: { '@acme/util': '^1.0.0' } }],
    ['pnpm install', { devDependencies: { '@acme/util': 'workspace:*' } }],
  ])('with the install %j and %j cannot work alone, and gets the root', (install, fields) => {
    expect(namesIn(agentOf(installing(install, fields)))).toContain('package-lock.json');
  });

  test.each(['uv sync --frozen || uv sync', 'uv lock && uv sync --locked', 'pip install ../web || true'])(
    'with the install %j is bundled alone',
    (install) => {
      const files = { 'pyproject.toml': '[tool.uv.workspace]\nmembers = ["apps/*"]', 'apps/agent/pyproject.toml': '' };
      expect(namesIn(agentOf({ ...installing(install), ...files }))).toEqual([...OWN, 'pyproject.toml'].sort());
    },
  );

  test.each([
    ['husky install && chmod ug+x .husky/*', undefined],
    ['node -e "try { require(\'husky\').install() } catch (e) { throw e; }"', undefined],
    ['npx --no lefthook install 2>&1 && node build.js', 'true && node build.js'],
    ['if [ -z "$CI" ]; then pnpm exec husky; fi', 'if [ -z "$CI" ]; then true; fi'],
    ['git config core.hooksPath hooks; echo "a; husky"', 'true; echo "a; husky"'],
  ])('has the git hooks taken out of the script %j', (prepare, left) => {
    const { files } = bundleOf(agentOf({ ...npm, ...rootWith({ scripts: { prepare } }) }));
    expect(JSON.parse(files.find(({ name }) => name === 'package.json').contents).scripts.prepare).toBe(left);
  });

  test.each([
    ['.npmrc', '//registry.test/:_authToken=hunter2', 1],
    ['.npmrc', Buffer.from('\ufeffa=1\r\n_auth = "hunter2"\r\n', 'utf16le'), 1],
    ['.npmrc', 'registry=https://me:hunter2@registry.test/', 1],
    ['.yarnrc.yml', 'npmAuthToken: hunter2', 1],
    ['.npmrc', '# _authToken=old\n//registry.test/:_authToken = "${NPM_TOKEN}"\nalways-auth=true', 0],
  ])('is warned of a token in %s (case %#)', (name, text, count) => {
    const warnings = bundleOf(agentOf({ ...npm, [name]: text })).notes.slice(1);
    expect(warnings).toEqual(Array(count).fill(expect.stringMatching(`${name} holds a token.*installSecrets`)));
    expect(warnings.join()).not.toContain('hunter2');
  });

  test.each([
    [
      'a root whose package.json is broken',
      { 'package.json': '{"workspaces": [],}' },
      /^\.\.\/\.\.\/package.json cannot be read/,
    ],
    [
      'a package that nothing builds',
      {
        'packages/util/package.json': nodePackage('@acme/util', { main: 'dist/index.js', scripts: { build: 'tsc' } }),
        'packages/util/dist/index.js': '',
      },
      /imports @acme\/util, whose code is \S*util\/dist\/index.js, which the rule "dist\/".*npm run build --workspace @acme\/util/,
    ],
    [
      'an import that is not listed',
      { 'apps/agent/package.json': nodePackage('agent') },
      /Run "npm install @acme\/util"/,
    ],
    [
      'no install',
      { 'apps/agent/berthage.yaml': manifest('node worker.js') },
      /core\/index.js imports shout.*"install: npm ci --omit=dev"/,
    ],
    [
      'npm ci where pnpm is used',
      { ...nodeWorkspace({ range: 'workspace:*', install: 'npm ci' }), 'package-lock.json': undefined },
      /uses pnpm/,
    ],
  ])('is refused for %s', (_, files, message) => {
    expect(() => bundleOf(agentOf({ ...npm, ...files }))).toThrow(message);
  });
});

test.each([
  ['a file: dependency', 'npm install', { 'apps/agent/package.json': { dependencies: { lib: 'file:../lib' } } }],
  ["pip's arguments", 'python3 -m pip install -e ../lib[fast]', {}],
  [
    'a requirements file',
    'pip install -r a.txt',
    { 'apps/agent/a.txt': '# ../other\r\n-r b.txt', 'apps/agent/b.txt': '../lib' },
  ],
  [
    'a source of uv',
    'uv sync',
    {
      'apps/agent/pyproject.toml':
        '[project]\nname="a"\ndependencies=["My_Lib>1"]\n[tool.uv.sources]\nmy-lib={path="../lib"}',
    },
  ],
  [
    'a dependency of Poetry',
    'poetry install',
    { 'apps/agent/pyproject.toml': '[tool.poetry.dependencies]\npython="^3"\nlib={path="../lib"}' },
  ],
])('a folder beside the agent is bundled if %s names it', (_, install, files) => {
  const agent = agentOf({
    'apps/agent/berthage.yaml': manifest('sleep 1', install),
    'apps/lib/code': '',
    'apps/other/code': '',
    ...files,
  });
  expect(namesIn(agent).filter((name) => !name.startsWith('agent/'))).toEqual(['berthage.yaml', 'lib/code']);
});

describe('in a plain folder', () => {
  const folderWith = (command, install, files) =>
    projectWith(parent, {
      'berthage.yaml': manifest(command, install),
      '.gitignore': '# Output\r\ndist/\r\n*.lock\r\n',
      'dist/worker.js': '',
      'dist/worker.py': '',
      'main.js': '',
      'package.json': { scripts: { start: 'node dist/worker.js' } },
      'package-lock.json': '{}',
      ...files,
    });
  const IGNORED =
    /needs dist\/worker\.\w+, which the rule "dist\/" in \.gitignore leaves out.*"!\/dist" to \.berthageignore/;

  test.each([
    ['node dist/worker.js', undefined, {}, IGNORED],
    ['node --enable-source-maps "./dist/worker.js" --port 1', 'npm ci --omit=dev', {}, IGNORED],
    ['cd dist && A=1 exec python3 -u worker.py', undefined, {}, IGNORED],
    ['uv run --frozen dist/worker.py', 'uv sync', {}, IGNORED],
    ['node --import=./dist/worker.js main.js', undefined, {}, IGNORED],
    ['npm start', undefined, {}, IGNORED],
    ['./dist/worker.py', undefined, {}, IGNORED],
    ['./run.sh', undefined, { 'run.sh': '#!/bin/sh\nexec node dist/worker.js\n' }, IGNORED],
    ['bash bin/run', undefined, { 'bin/run': 'set -eu\ncd "$(dirname "$0")/.."\necho Starting\nnpm start\n' }, IGNORED],
    ['./dist/run.sh', undefined, { 'dist/run.sh': '#!/bin/sh\nnode main.js' }, /needs dist\/run.sh, which the rule/],
    ...['npm clean-install', 'npm ic', 'npm --silent install-clean', 'npm cit'].map((install) => [
      'node main.js',
      install,
      { '.berthageignore': '*-lock.json' },
      /needs package-lock.json, which the rule/,
    ]),
    ['npm run serve', undefined, {}, /script "serve", which package.json does not have/],
    ['node wroker.js', undefined, {}, /needs wroker.js, which does not exist\. Correct the path/],
    ['node --env-file=.env main.js', undefined, { '.env': '' }, /needs \.env.*berthage secret import/],
    ['.venv/bin/python main.py', undefined, { '.venv/pyvenv.cfg': '' }, /a virtual environment always is/],
    [
      'node dist/a.js',
      'npm ci',
      { 'package.json': { scripts: { build: 'tsc' } } },
      /"install: npm ci && npm run build"/,
    ],
    [
      'node main.js',
      'npm ci',
      { 'main.js': "import './dist/worker.js';" },
      /main.js imports dist\/worker.js, which the rule/,
    ],
    ['node main.js', 'npm ci', { 'package-lock.json': undefined }, /needs a package-lock.json.*Run "npm install"/],
    [
      'node main.js',
      'npm ci && tsc',
      { '.berthageignore': '*-lock.json' },
      /package-lock.json, which the rule "\*-lock.json" in \.berthageignore/,
    ],
    ['node main.js', 'uv sync --locked', { 'uv.lock': '' }, /uv.lock, which the rule "\*.lock"/],
    ['node main.js', 'python3 -m pip install -r requirements.txt', {}, /reads requirements.txt, which does not exist/],
  ])('%j with the install %j is refused', (command, install, files, message) => {
    expect(() => bundleOf(folderWith(command, install, files))).toThrow(message);
  });

  test.each([
    ['node dist/worker.js', 'npm ci && tsc', {}],
    ['node dist/worker.js', 'npm ci', { 'package.json': { scripts: { prepare: 'tsc' } } }],
    ['node dist/worker.js', undefined, { '.berthageignore': '!/dist' }],
    ['npm start', undefined, { 'package.json': { scripts: { prestart: 'tsc', start: 'node dist/worker.js' } } }],
    ['node dist/worker.js || node main.js', undefined, {}],
    ['node dist/worker.js\nnode main.js', undefined, {}],
    ['node "$ENTRY"', undefined, {}],
    ['./run.sh', undefined, { 'run.sh': '#!/bin/sh\nnode main.js --build\nexec node dist/worker.js' }],
    ['sh bin/run.sh', undefined, { 'bin/run.sh': 'cd "$(dirname "$0")"\nnode a.js', 'bin/a.js': '' }],
    ['node main', undefined, {}],
    ['node .', undefined, {}],
    ['node --title agent main.js', undefined, {}],
    ['node -e "import(\'./main.js\')" other.js', undefined, {}],
    ['node --import tsx other.js', undefined, { 'other.ts': '' }],
    ['python3 -um agent config.py', undefined, {}],
    ['sh -ec "node main.js"', undefined, {}],
    ['node node_modules/a/cli.js', 'npm ci', {}],
    [
      'node main.js',
      undefined,
      { 'main.js': "// import './dist/worker.js';\nimport('./dist/worker.js').catch(() => {});" },
    ],
    [
      'node main.js',
      'npm ci',
      { 'main.js': "import './dist/worker.js';", 'package-lock.json': '{"hasInstallScript": true}' },
    ],
    ['node main.js', 'npm ci || npm install', { 'package-lock.json': undefined }],
    ['node main.js', undefined, { 'package.json': '{ broken', 'tsconfig.json': '[' }],
  ])('%j with the install %j may work, and is let through', (command, install, files) => {
    expect(namesIn(folderWith(command, install, files))).toContain('main.js');
  });

  test.each([
    [
      'node main.js',
      { 'main.js': "import 'a';", 'package.json': { dependencies: { a: '1' } } },
      /imports a.*nothing installs it/,
    ],
    ['node main.js', { 'main.js': "require('./dist/worker.js');" }, /imports dist\/worker.js, which the rule "dist\/"/],
    ['python3 main.py', { 'main.py': 'from dist import worker' }, /main.py imports dist, which the rule "dist\/"/],
    [
      'uv run main.py',
      { 'main.py': '', 'pyproject.toml': '', 'uv.lock': '' },
      /Add "install: uv sync --frozen --no-dev"/,
    ],
  ])('%j with %j will probably fail, and is let through with a warning', (command, files, message) => {
    expect(bundleOf(folderWith(command, undefined, files)).notes).toEqual([expect.stringMatching(message)]);
  });

  test('asking for a workspace is refused', () => {
    const files = { 'berthage.yaml': 'command: node main.js\nbundle: workspace' };
    expect(() => bundleOf(projectWith(parent, files))).toThrow('uses nothing outside its folder');
  });

  test('the lines that a refusal gives bring in a folder that the repository ignores', () => {
    const agent = agentOf({
      ...npm,
      'apps/agent/berthage.yaml': manifest('node dist/a.js'),
      'apps/agent/dist/a.js': '',
    });
    expect(() => bundleOf(agent)).toThrow(
      'in ../../.gitignore leaves out of the bundle. To upload it, add the lines "!/dist" and "!/dist/**"',
    );
    appendFileSync(join(agent, '.berthageignore'), '!/dist\n!/dist/**\n');
    expect(namesIn(agent)).toContain('dist/a.js');
  });
});
