import { execFileSync, spawn } from 'node:child_process';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { endProcess, until } from './wait';

const UNPACKED = resolve('node_modules/.cache/nginx');

/** The machine's own, or else Debian's. That is unpacked and not installed, since installing it would start a service on port 80. */
function findNginx() {
  const folders = [...process.env.PATH.split(delimiter), '/usr/sbin'];
  const found = [...folders.map((folder) => join(folder, 'nginx')), UNPACKED].find(existsSync);
  if (found) return found;
  mkdirSync(resolve(UNPACKED, '..'), { recursive: true });
  const cwd = mkdtempSync(`${UNPACKED}-`);
  try {
    execFileSync('apt-get', ['download', 'nginx'], { cwd, stdio: 'pipe' });
    execFileSync('dpkg', ['--extract', readdirSync(cwd)[0], '.'], { cwd });
    renameSync(join(cwd, 'usr/sbin/nginx'), UNPACKED);
    return UNPACKED;
  } catch (cause) {
    throw new Error('These tests need nginx. Put it on PATH, or on Debian run "sudo apt-get update".', { cause });
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/** Runs nginx with what `configure(folder)` returns in its `http` block. It should log requests to `folder/access.log`, as is the default. */
export async function startNginx(configure) {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-nginx-'));
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  writeFileSync(
    join(folder, 'nginx.conf'),
    `daemon off; master_process off; pid nginx.pid; events {}
     http { ${temporary.join(' ')} access_log access.log; gzip on;\n${configure(folder)}\n}`,
  );
  const child = spawn(findNginx(), ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  let errors = '';
  child.stderr.on('data', (text) => (errors += text));
  const endWithUs = () => child.kill('SIGKILL');
  process.once('exit', endWithUs);
  // It writes this file once it listens.
  await until(() => {
    if (child.exitCode !== null) throw new Error(`nginx did not start:\n${errors}`);
    return existsSync(join(folder, 'nginx.pid'));
  });
  return {
    folder,
    requests: () => readFileSync(join(folder, 'access.log'), 'utf8').split('\n'),
    async stop() {
      process.off('exit', endWithUs);
      await endProcess(child, 'SIGKILL');
      rmSync(folder, { recursive: true });
    },
  };
}
