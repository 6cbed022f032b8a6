import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { build } from 'rolldown';

const COMMIT = 'f0aa66e32f2073f2b4bcdb514f2658813804e7db';
const VERSION = '0.1.0';

const run = promisify(execFile);
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** Builds 0.1.0 from the repository's history, once. Resolves with its command, and its scripted agent on its own SDK. */
export async function firstRelease() {
  const { stdout } = await run('git', ['show', `${COMMIT}:package.json`]).catch((cause) => {
    throw new Error(
      `This test builds Berthage ${VERSION} from the commit ${COMMIT}, which is not here. It needs a git clone with its history: run "git fetch --unshallow".`,
      { cause },
    );
  });
  const sharesPackages = hasSamePackages(JSON.parse(stdout));
  const folder = resolve(`node_modules/.cache/berthage-${VERSION}${sharesPackages ? '' : '-with-packages'}`);
  const stamp = join(folder, '.complete');
  if (!existsSync(stamp)) {
    const source = mkdtempSync(join(tmpdir(), 'berthage-release-'));
    await buildRelease(source, folder, sharesPackages).finally(() => rmSync(source, { recursive: true, force: true }));
    writeFileSync(stamp, '');
  }
  return { bin: join(folder, 'bin/berthage'), agentFolder: join(folder, 'agent') };
}

/** With another version of Prisma or BullMQ it would send other statements and jobs, and so would not be 0.1.0. */
function hasSamePackages({ dependencies, devDependencies }) {
  return Object.entries({ ...dependencies, prisma: devDependencies.prisma }).every(([name, version]) => {
    const installed = `node_modules/${name}/package.json`;
    return existsSync(installed) && readJson(installed).version === version;
  });
}

/** `source` is outside node_modules, where the bundler would ignore its tsconfig.json. */
async function buildRelease(source, folder, sharesPackages) {
  await run('git', ['archive', '--output', join(source, 'source.tar'), COMMIT]);
  await run('tar', ['-xf', 'source.tar'], { cwd: source });
  rmSync(folder, { recursive: true, force: true });
  for (const path of ['bin', 'prisma/migrations', 'package.json', 'package-lock.json'])
    cpSync(join(source, path), join(folder, path), { recursive: true });

  // Without packages of its own, the release finds this clone's, since it lies inside their folder.
  if (!sharesPackages) await run('npm', ['ci', '--include=dev', '--ignore-scripts', '--no-audit'], { cwd: folder });
  symlinkSync(resolve(sharesPackages ? '.' : folder, 'node_modules'), join(source, 'node_modules'));
  await run('node_modules/.bin/prisma', ['generate', '--schema', 'prisma/schema'], {
    cwd: source,
    env: { ...process.env, PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' },
  });

  await bundle(source, { cli: './apps/cli/src/main.ts' }, join(folder, 'dist'));
  // The server reads Studio's page when it starts, and this test never asks for it.
  mkdirSync(join(folder, 'dist/studio/assets'), { recursive: true });
  writeFileSync(join(folder, 'dist/studio/index.html'), '');

  const [agent, sdk] = [join(folder, 'agent'), join(folder, 'agent/node_modules/@berthage/sdk')];
  cpSync(join(source, 'test/support/agent'), agent, { recursive: true });
  writeFileSync(join(agent, 'berthage.yaml'), 'command: node worker.js\n');
  writeFileSync(join(agent, 'package.json'), JSON.stringify({ type: 'module' }));
  const sdkSource = './libs/sdk-typescript/src';
  await bundle(source, { index: `${sdkSource}/index.ts`, monitor: `${sdkSource}/monitor/thread.ts` }, sdk);
  writeFileSync(join(sdk, 'package.json'), JSON.stringify({ version: VERSION, type: 'module', exports: './index.js' }));
  // The CLI puts these into the bundles that it deploys.
  cpSync(sdk, join(folder, 'dist/sdk'), { recursive: true });
  cpSync(join(source, 'libs/sdk-python'), join(folder, 'dist/sdk-python'), { recursive: true });
}

/** With the options of that release's tools/build.mjs, which would also build Studio and the SDK's types. */
function bundle(source, input, dir) {
  return build({
    cwd: source,
    input,
    platform: 'node',
    tsconfig: join(source, 'tsconfig.json'),
    external: /^(?!@berthage\/|@oxc-project\/)[@a-z]/,
    transform: { define: { BERTHAGE_VERSION: JSON.stringify(VERSION) } },
    treeshake: { moduleSideEffects: (id) => !/libs\/contracts|^zod$|^yaml$/.test(id) },
    output: { dir, keepNames: true },
  });
}
