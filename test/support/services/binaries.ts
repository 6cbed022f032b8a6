import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';

const PROGRAMS = {
  postgres: { leastVersion: 15, debian: 'postgresql', conda: 'postgresql', brew: 'postgresql@17' },
  'redis-server': { leastVersion: 7, debian: 'redis-server', conda: 'redis-server', brew: 'redis' },
  'valkey-server': { leastVersion: 7, debian: 'valkey-server', conda: 'valkey-server', brew: 'valkey' },
  pgbouncer: { leastVersion: 1, debian: 'pgbouncer', conda: 'pgbouncer', brew: 'pgbouncer' },
};

// As root, PostgreSQL runs as another user, who may not be able to reach the checkout.
const CACHE = process.getuid() === 0 ? '/var/cache/berthage-tests' : resolve('node_modules/.cache/services');

const list = (folder) => (existsSync(folder) ? readdirSync(folder).map((name) => join(folder, name)) : []);
const has = (command) => spawnSync(command, ['--version'], { stdio: 'ignore' }).status === 0;
const binsUnder = (folder) =>
  list(folder)
    .map((version) => join(version, 'bin'))
    .reverse();

function usable(program, folders, env = {}) {
  for (const path of folders.map((folder) => join(folder, program)).filter(existsSync)) {
    const { stdout } = spawnSync(path, ['--version'], { encoding: 'utf8', env: { ...process.env, ...env } });
    if (Number(/(\d+)\.\d+/.exec(stdout ?? '')?.[1]) >= PROGRAMS[program].leastVersion) {
      // Debian's redis-server is a link that behaves by the name it is called with, and its postgres needs its siblings.
      return { folder: program === 'postgres' ? dirname(realpathSync(path)) : dirname(path), env };
    }
  }
}

export function onThisMachine(program) {
  const brewed = list('/opt/homebrew/opt')
    .filter((path) => path.includes('postgresql'))
    .map((path) => join(path, 'bin'));
  return usable(program, [
    ...process.env.PATH.split(delimiter),
    '/usr/sbin',
    ...binsUnder('/usr/lib/postgresql'),
    ...brewed,
  ]);
}

function inCache(program) {
  const root = join(CACHE, program);
  if (!existsSync(join(root, 'complete'))) return undefined;
  const libraries = [...list(join(root, 'usr/lib')), ...list(join(root, 'lib'))].filter((path) =>
    path.includes('-linux-'),
  );
  const folders = [
    ...['bin', 'usr/bin', 'usr/sbin'].map((bin) => join(root, bin)),
    ...binsUnder(join(root, 'usr/lib/postgresql')),
  ];
  return usable(program, folders, libraries.length > 0 ? { LD_LIBRARY_PATH: libraries.join(':') } : {});
}

const run = (command, args) => execFileSync(command, args, { stdio: ['ignore', 'ignore', 'pipe'] });

/** Downloads a package and whatever it lacks here. With lists and archives of its own, apt needs no root and installs nothing. */
function fromDebian(program, root) {
  const apt = join(root, 'apt');
  for (const folder of ['lists/partial', 'archives/partial']) mkdirSync(join(apt, folder), { recursive: true });
  const options = [
    `Dir::State::Lists=${apt}/lists`,
    `Dir::Cache=${apt}`,
    `Dir::Cache::Archives=${apt}/archives`,
    'Debug::NoLocking=1',
  ].flatMap((option) => ['-o', option]);
  run('apt-get', [...options, 'update']);
  const name = PROGRAMS[program].debian;
  const depends = execFileSync('apt-cache', [...options, 'depends', name], { encoding: 'utf8' });
  const holdsTheProgram = /Depends: (postgresql-\d+|redis-tools|valkey-tools)$/m.exec(depends)?.[1] ?? name;
  run('apt-get', [
    ...options,
    'install',
    '--download-only',
    '--reinstall',
    '--no-install-recommends',
    '--yes',
    name,
    holdsTheProgram,
  ]);
  for (const deb of list(join(apt, 'archives')).filter((path) => path.endsWith('.deb')))
    run('dpkg', ['--extract', deb, root]);
  rmSync(apt, { recursive: true });
}

function fromCondaForge(program, root) {
  run('micromamba', [
    'create',
    '--yes',
    '--prefix',
    root,
    '--root-prefix',
    join(CACHE, 'mamba'),
    '--override-channels',
    '-c',
    'conda-forge',
    PROGRAMS[program].conda,
  ]);
}

export function unpacked(program, sources = ['apt-get', 'micromamba']) {
  const failures = [];
  for (const source of sources) {
    if (inCache(program) || !has(source)) continue;
    const root = join(CACHE, program);
    console.error(`Unpacking ${program} into ${root} with ${source}…`);
    try {
      rmSync(root, { recursive: true, force: true });
      mkdirSync(CACHE, { recursive: true });
      (source === 'apt-get' ? fromDebian : fromCondaForge)(program, root);
      writeFileSync(join(root, 'complete'), '');
    } catch (error) {
      failures.push(
        `${source} failed: ${String(error.stderr ?? error.message)
          .trim()
          .slice(-300)}`,
      );
    }
  }
  const { leastVersion, debian, brew } = PROGRAMS[program];
  const found = inCache(program);
  if (found) return found;
  const advice = `The tests need ${program} ${leastVersion} or later. Run "sudo apt-get install ${debian}" or "brew install ${brew}", or start a Docker engine.`;
  throw new Error([advice, ...failures].join('\n'));
}
