// These run the real npm, pnpm and uv, and reach no public registry. pnpm is a development dependency, which a registry on
// loopback serves to the server. The tests of uv need it on PATH or in BERTHAGE_TEST_UV, and are skipped without it.
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, test } from 'vitest';
import { Agent } from '../support/agent';
import { cleanEnv } from '../support/cli';
import { useInstallation } from '../support/fixtures';
import { installing } from '../support/installing';
import { startNpmRegistry } from '../support/npm-registry';
import { OutsideWorld } from '../support/outside-world';
import {
  deployAndGreet,
  manifest,
  nodePackage,
  nodeWorker,
  nodeWorkspace,
  projectWith,
  pythonWorker,
} from '../support/projects';

const UV = process.env.BERTHAGE_TEST_UV;
const hasUv = UV !== undefined || spawnSync('uv', ['--version']).status === 0;
const PATH = UV === undefined ? process.env.PATH : `${process.env.PATH}:${dirname(UV)}`;
const site = useInstallation({ env: { PATH, BERTHAGE_MAX_UNPACKED_BYTES: String(64 << 20) } });
const PNPM = resolve('node_modules/.bin/pnpm');
const NPM_LOCK = ['npm', 'install', '--package-lock-only', '--ignore-scripts', '--no-audit'];

let registry, world;
beforeAll(async () => {
  const published = (name, fields, files) =>
    projectWith(site.folder, { 'package.json': nodePackage(name, fields), ...files });
  world = await OutsideWorld.start();
  registry = await startNpmRegistry([
    'node_modules/pnpm',
    published('shout', {}, { 'index.js': 'export const shout = (text) => `${text}!`;' }),
    published('unused', {}, {}),
    published('compile', { bin: 'compile' }, { compile: '#!/bin/sh\nmkdir dist && cp src/* dist' }),
  ]);
});
afterAll(() => Promise.all([registry.close(), world.close()]));

/** A project with the lockfile that `lock` writes when it is run in `folder`. */
async function locked(files, [program, ...args], folder = '.') {
  const root = projectWith(site.folder, {
    [join(folder, '.npmrc')]: `registry=${registry.url}\nupdate-notifier=false`,
    ...files,
  });
  await promisify(execFile)(program, args, { cwd: join(root, folder), env: cleanEnv(site.folder, { PATH }) });
  return root;
}

async function greetingOf(cwd) {
  const agent = await Agent.create(site);
  const greeting = await deployAndGreet(agent, cwd);
  await agent.call('deleteProject', { query: { force: true } });
  return greeting;
}

/** util has to be built, by a tool that only the root lists. The root also has a script that no server could run. */
function needingABuild(files) {
  return {
    ...files,
    'package.json': {
      ...files['package.json'],
      scripts: { prepare: 'husky install && chmod ug+x .husky/*' },
      devDependencies: { compile: '1.0.0' },
    },
    'packages/util/package.json': {
      ...files['packages/util/package.json'],
      exports: './dist/index.js',
      scripts: { build: 'compile' },
    },
    'packages/util/index.js': undefined,
    'packages/util/src/index.js': files['packages/util/index.js'],
  };
}

describe.concurrent('Node', () => {
  test('an npm workspace deploys, with a package that is built on the server', async ({ expect }) => {
    const files = nodeWorkspace({
      install: 'npm ci && npm run build --workspace @acme/util && test ! -e ../../node_modules/unused',
    });
    expect(await greetingOf(join(await locked(needingABuild(files), NPM_LOCK), 'apps/agent'))).toBe('hello!');
  });

  test('a pnpm workspace with a catalog deploys, whether or not the server has pnpm', async ({ expect }) => {
    const install = 'pnpm install --frozen-lockfile && pnpm --filter @acme/util... run build';
    const files = needingABuild(nodeWorkspace({ range: 'workspace:*', install }));
    const root = await locked(files, [PNPM, 'install', '--lockfile-only', '--ignore-scripts']);
    expect(await greetingOf(join(root, 'apps/agent'))).toBe('hello!');
  });

  test('an install that fails without the workspace says how to get it', async ({ expect }) => {
    const files = nodeWorkspace({ install: 'npm pkg delete devDependencies && npm ci' });
    const agent = join(projectWith(site.folder, files), 'apps/agent');
    expect(await greetingOf(agent)).toMatchObject({ code: 1, stderr: expect.stringContaining('"bundle: workspace"') });
  });

  test('a package that is named by its path deploys, with its own dependencies', async ({ expect }) => {
    const files = {
      'my agent/berthage.yaml': manifest('node worker.js', 'npm ci'),
      'my agent/package.json': nodePackage('agent', { dependencies: { words: 'file:../words' } }),
      'my agent/worker.js': nodeWorker("import { word } from 'words';", 'word'),
      'words/package.json': nodePackage('words', { dependencies: { shout: '1.0.0' } }),
      'words/.npmrc': `registry=${registry.url}`,
      'words/index.js': "import { shout } from 'shout';\nexport const word = shout('beside');",
    };
    expect(await greetingOf(join(await locked(files, NPM_LOCK, 'my agent'), 'my agent'))).toBe('beside!');
  });

  test('a lockfile that is out of step is named as the cause, without the usage of npm ci', async ({ expect }) => {
    const files = { 'berthage.yaml': manifest('node a.js', 'npm ci'), 'a.js': '', 'package.json': {} };
    const root = await locked(files, NPM_LOCK);
    writeFileSync(join(root, 'package.json'), '{"dependencies": {"shout": "1.0.0"}}');
    const { stdout } = await greetingOf(root);
    expect(stdout).toMatch(/package-lock.json does not match package.json[^]*Missing: shout@1.0.0 from lock file\s*$/);
  });

  test("an install that does not make the command's file fails before any worker starts", async ({ expect }) => {
    const files = { 'berthage.yaml': manifest('node dist/a.js', 'mkdir dist'), '.gitignore': 'dist/', 'dist/a.js': '' };
    const { stdout } = await greetingOf(projectWith(site.folder, files));
    expect(stdout).toMatch(/The command needs dist\/a.js, .* the install did not make/);
  });

  test.for([
    ['npm ci', /"npm ci" needs a package-lock.json/, /can only install with an existing package-lock.json/],
    ['no-such-installer sync', /The server has no no-such-installer\. .*have it installed/, /not found/],
  ])(
    'the install %j of an upload through the API fails with the cause',
    async ([install, message, line], { expect }) => {
      const { error } = await (await Agent.create(site)).deploy(installing(install));
      expect(error).toMatchObject({ code: 'INSTALL_FAILED', message: expect.stringMatching(message) });
      expect(error.lastLogLines.join('\n')).toMatch(line);
      expect(error.lastLogLines.join('\n')).not.toContain('--install-strategy');
    },
  );
});

describe.concurrent('the home folder of an install', () => {
  const outputOf = async (agent, script) => {
    const { output, error } = await agent.run([{ name: 'look', does: 'shell', amount: script }]);
    return error ?? output[0].trim().split('\n');
  };

  test('reaches workers, without its caches and credentials, and takes none of their scratch disk', async ({
    expect,
  }) => {
    const agent = await Agent.create(site, world);
    await agent.call('setProjectSecret', { name: 'TOKEN', body: { value: 'a-private-token' } });
    const install = `
      set -e; code=$PWD; cd ~
      mkdir -p '.cache/my models/v1' .cache/pip .cache/huggingface .npm .ssh nltk_data/many .tool
      head -c 20000000 /dev/zero > '.cache/my models/v1/weights'
      ln -s ~/'.cache/my models/v1/weights' "$code/weights"
      printf '#!/bin/sh\\necho browsing' > .cache/browser; chmod +x .cache/browser
      for name in .cache/pip/a .npm/a .ssh/id .npmrc .cache/huggingface/token '.cache/my models/lock' "$TMPDIR/a"; do echo x > "$name"; done
      for number in $(seq 300); do echo $number > nltk_data/many/$number; done
      echo "token = $TOKEN" > .tool/settings; mkfifo .tool/pipe`;
    const { error, status } = await agent.deploy(installing(install, 'installSecrets: [TOKEN]'));
    expect(error ?? status).toBe('active');

    const reads = `wc -c < ~/'.cache/my models/v1/weights' && wc -c < weights && ~/.cache/browser && cat ~/nltk_data/many/300`;
    expect(await outputOf(agent, reads)).toEqual(['20000000', '20000000', 'browsing', '300']);
    const writes = `cd ~ && for name in own .cache/own '.cache/my models/v1/own' '.cache/my models/lock'; do echo ok > "$name" && cat "$name"; done`;
    expect(await outputOf(agent, writes)).toEqual(['ok', 'ok', 'ok', 'ok']);
    expect(await outputOf(agent, "cd .berthage/home && find . ! -type d ! -path '*/many/*' | sort")).toEqual([
      './.cache/browser',
      './.cache/my models/lock',
      './.cache/my models/v1/weights',
    ]);
    expect(parseInt((await outputOf(agent, 'du -sk ~'))[0])).toBeLessThan(1024);
  });

  test('is left out, with a warning, if it does not fit', async ({ expect }) => {
    const agent = await Agent.create(site);
    const { id: deploymentId, status } = await agent.deploy(installing('head -c 70000000 /dev/zero > ~/large'));
    const { items } = await agent.call('listDeploymentLogs', { deploymentId });
    expect(status).toBe('active');
    expect(items.map(({ text }) => text).join('\n')).toMatch(
      /warning: workers do not get the 66 MiB[^]*exceeds 64 MiB/,
    );
  });
});

describe.runIf(hasUv).concurrent('uv', () => {
  const UV_LOCK = ['uv', 'lock', '--offline', '--no-python-downloads'];
  /** uv has this build backend within it, so nothing is fetched. */
  const pyproject = (name, more = '') =>
    `[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n[project]\nname = "${name}"\nversion = "1.0"\nrequires-python = ">=3.10"\n${more}`;

  test.for(['uv run worker.py', '. .venv/bin/activate && python worker.py'])(
    'a project with a wheel and a package of its own deploys for %j',
    async (command, { expect }) => {
      const wheel = projectWith(site.folder, {
        'greet.py': 'GREETING = "from a wheel"',
        'greet-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n',
        'greet-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
        'greet-1.0.dist-info/RECORD': '',
      });
      const name = 'greet-1.0-py3-none-any.whl';
      execFileSync('python3', ['-m', 'zipfile', '-c', name, 'greet.py', 'greet-1.0.dist-info'], { cwd: wheel });
      const files = {
        'berthage.yaml': manifest(command, 'uv sync --locked --offline'),
        'pyproject.toml': pyproject(
          'agent',
          `dependencies = ["greet"]\n[tool.uv.sources]\ngreet = { path = "${name}" }`,
        ),
        [name]: readFileSync(join(wheel, name)),
        'src/agent/__init__.py': 'from greet import GREETING',
        'worker.py': pythonWorker('from agent import GREETING', 'GREETING'),
      };
      expect(await greetingOf(await locked(files, UV_LOCK))).toBe('from a wheel');
    },
  );

  test("a workspace's member deploys, and starts by a script of its environment", async ({ expect }) => {
    const files = {
      'pyproject.toml':
        '[tool.uv.workspace]\nmembers = ["apps/*", "packages/*"]\n[tool.uv.sources]\nutil = { workspace = true }',
      'apps/agent/berthage.yaml': manifest('start-agent', 'uv sync --locked --offline && test ! -e ../web/src'),
      'apps/agent/pyproject.toml': pyproject(
        'agent',
        'dependencies = ["util"]\n[project.scripts]\nstart-agent = "agent:main"',
      ),
      'apps/agent/src/agent/__init__.py': `def main():\n  ${pythonWorker('from util import WORD', 'WORD').replaceAll('\n', '\n  ')}`,
      'apps/web/pyproject.toml': pyproject('web'),
      'apps/web/src/web/__init__.py': '',
      'packages/util/pyproject.toml': pyproject('util'),
      'packages/util/src/util/__init__.py': 'WORD = "from a member"',
    };
    expect(await greetingOf(join(await locked(files, UV_LOCK), 'apps/agent'))).toBe('from a member');
  });
});
