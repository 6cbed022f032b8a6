// npm run test:package [-- git]   installs the packed tarball, or this repository's HEAD by a git URL, in an empty folder
// outside the checkout, and plays the main story there.
import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { endProcess, until } from '../support/wait';
import { checkClients } from './client';

const folder = mkdtempSync(join(tmpdir(), 'berthage-package-'));
const installed = join(folder, 'node_modules/berthage');
const bin = join(folder, 'node_modules/.bin/berthage');
const env = { PATH: process.env.PATH, HOME: folder };
// npm keeps the user's registry and cache, but not what `npm run` says about this checkout.
const npmEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_prefix|allow))/.test(name)),
);

function run(command, args, { code = 0, ...options } = {}) {
  const { status, stdout, stderr } = spawnSync(command, args, { cwd: folder, env, encoding: 'utf8', ...options });
  assert.equal(status, code, `${command} ${args.join(' ')}\n${stdout}${stderr}`);
  return stdout;
}

const npm = (...args) => run('npm', [...args, '--no-audit', '--no-fund', '--prefer-offline'], { env: npmEnv });
const pack = (source) => join(folder, npm('pack', source, '--silent').trim());

function install() {
  writeFileSync(join(folder, 'package.json'), '{"type": "module"}');
  const berthage = process.argv[2] === 'git' ? `git+file://${process.cwd()}` : pack(process.cwd());
  npm('install', berthage, pack(join(process.cwd(), 'dist/sdk')));

  assert.deepEqual(
    readdirSync(installed)
      .filter((name) => name !== 'node_modules')
      .sort(),
    [...['LICENSE', 'README.md', 'bin', 'dist', 'examples', 'package.json', 'prisma']],
  );
  const unwanted = /(?<!\.d)\.tsx?$|\.map$|\.prisma$|(^|\/)(tests?|__pycache__)$/;
  const own = readdirSync(installed, { recursive: true }).filter((path) => !path.startsWith('node_modules'));
  assert.deepEqual(
    own.filter((path) => unwanted.test(path)),
    [],
  );
}

function checkSdks() {
  const [sdk, python] = [join(folder, 'node_modules/@berthage/sdk'), run(bin, ['sdk-path', 'python']).trim()];
  for (const file of ['LICENSE', 'README.md'].flatMap((name) => [join(sdk, name), join(python, name)]))
    assert.ok(existsSync(file), file);
  for (const [entry, { types }] of Object.entries(
    JSON.parse(readFileSync(join(sdk, 'package.json'), 'utf8')).exports,
  )) {
    assert.ok(existsSync(join(sdk, types)), types);
    run(process.execPath, ['--input-type=module', '-e', `import '${join('@berthage/sdk', entry)}'`]);
  }
  const version = run('python3', ['-B', '-c', 'import berthage; print(berthage.__version__)'], {
    env: { ...env, PYTHONPATH: join(python, 'src') },
  });
  assert.equal(version, run(bin, ['--version']));
}

/** Runs `use` once a server with the demo has printed `line`. */
async function withDemo(nodeFlags, line, use) {
  const args = [...nodeFlags, bin, 'server', '--demo', '--port', '0'];
  const server = spawn(process.execPath, args, { cwd: folder, env });
  let output = '';
  for (const stream of [server.stdout, server.stderr]) stream.on('data', (text) => (output += text));
  try {
    await until(() => {
      assert.ok(server.exitCode === null && !output.includes('could not be deployed'), output);
      return output.includes(line);
    });
    await use(/is listening on (\S+)/.exec(output)[1]);
  } finally {
    await endProcess(server, 'SIGTERM');
  }
  assert.equal(server.exitCode, 0, output);
  assert.doesNotMatch(output, /"level":"error"/);
}

async function playStory(url) {
  const script = /src="(\/assets\/[^"]+)"/.exec(await (await fetch(url)).text())[1];
  for (const path of [script, '/docs/swagger-ui-bundle.js']) {
    const response = await fetch(url + path);
    assert.ok(response.ok && (await response.text()).length > 10_000, path);
  }

  const cli = (args, code) =>
    run(bin, [...args, '--env', 'production', '--project', 'incident-agent', '--json'], { code });
  const triage = (code) => JSON.parse(cli(['run', 'triage', '--input', '{"logsMib": 320}'], code));
  // Filling memory is most of the story's cost, and test/end-to-end/story.test.ts plays it at its full size.
  cli(['worker-size', 'set', 'micro', '--yes', '--watch']);
  assert.equal(triage(1).error.code, 'WORKER_OOM_KILLED');
  cli(['worker-size', 'set', 'small-1x', '--yes', '--watch']);
  assert.equal(triage(0).output.matches, 20);
  checkClients(folder, url, run, join(run(bin, ['sdk-path', 'python']).trim(), 'src'));
  run(bin, ['project', 'delete', 'incident-agent', '--yes']);
}

try {
  install();
  checkSdks();
  // Optimizing the embedded database's WebAssembly would take half of the first server's CPU. The second has Node's defaults.
  await withDemo(['--liftoff-only', '--wasm-lazy-compilation'], 'The example agent is deployed', playStory);
  await withDemo([], 'The example project was deleted', () =>
    assert.deepEqual(JSON.parse(run(bin, ['project', 'list', '--json'])).items, []),
  );
  console.log('The installed package played the story: killed, resized, completed.');
} finally {
  rmSync(folder, { recursive: true, force: true });
}
