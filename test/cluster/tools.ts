import { execFile, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const CACHE = '/var/cache/berthage-tests/cluster';

export async function run(program, args, { input, ...options } = {}) {
  const running = promisify(execFile)(program, args, { maxBuffer: 2 ** 26, ...options });
  running.child.stdin.end(input);
  return (await running).stdout;
}

/** It dies with the test's process, even if a failed hook keeps the clean-up from running. */
export function spawnTied(program, args, stdio) {
  return spawn('setpriv', ['--pdeathsig', 'KILL', program, ...args], { stdio });
}

/** Does `work` unless it has been done for these files as they are. */
export async function cached(name, inputs, work) {
  const filesUnder = (path) =>
    statSync(path).isDirectory() ? readdirSync(path).flatMap((child) => filesUnder(join(path, child))) : [path];
  const digest = inputs
    .flatMap(filesUnder)
    .reduce((hash, file) => hash.update(readFileSync(file)), createHash('sha256'))
    .digest('hex');
  const stamp = join(CACHE, `${name}.stamp`);
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;
  mkdirSync(CACHE, { recursive: true });
  rmSync(stamp, { force: true });
  await work();
  writeFileSync(stamp, digest);
}

export const tool = (name) => join(CACHE, 'conda/bin', name);

export function installTools() {
  const kubernetes = ['server', 'node', 'client'].map((part) => `kubernetes-${part}=1.34`);
  const packages = [...kubernetes, 'kubernetes-helm', 'etcd', 'docker-compose', 'coredns'];
  return cached('tools', ['test/cluster/tools.ts'], () =>
    run('micromamba', [
      'create',
      '--yes',
      '--prefix',
      join(CACHE, 'conda'),
      '--override-channels',
      '-c',
      'conda-forge',
      ...packages,
    ]),
  );
}
