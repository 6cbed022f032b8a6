import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onThisMachine, unpacked } from '../support/services/binaries';
import { endProcess, freePort } from '../support/wait';

/** Five single-row commits for each run, on the installation's own PostgreSQL. */
export async function pgbenchOn(site) {
  const { folder, env } = onThisMachine('postgres') ?? unpacked('postgres');
  const pgbench = join(folder, 'pgbench');
  if (!existsSync(pgbench)) throw new Error(`The benchmark needs pgbench, and ${folder} has none.`);
  await site.sql('CREATE TABLE floor (id bigserial PRIMARY KEY, note text)');
  return async (clients, durationMs) => {
    const args = `-n -M prepared -f test/bench/floor/five-commits.sql -c ${clients} -T ${durationMs / 1000}`.split(' ');
    const { stdout } = await promisify(execFile)(pgbench, [...args, site.databaseUrl], { env });
    const figure = (pattern) => Number(pattern.exec(stdout)[1]);
    return { perSecond: figure(/^tps = ([\d.]+)/m), mean: figure(/^latency average = ([\d.]+)/m) };
  };
}

/** Bare Fastify with one indexed SELECT, on the installation's own database. */
export async function startFastify(onEnd, site) {
  const port = await freePort();
  const child = spawn(process.execPath, ['test/bench/floor/fastify.js', String(port), site.databaseUrl], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onEnd(() => endProcess(child, 'SIGKILL'));
  await once(child.stdout, 'data');
  return `http://127.0.0.1:${port}`;
}
