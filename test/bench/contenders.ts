import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Installation } from '../support/installation';
import { startPostgres, startRedis } from '../support/services/services';
import { endProcess, freePort, until } from '../support/wait';
import { post } from './load';

const RESTATE = resolve('test/bench/restate');

/** PostgreSQL with fsync on, Redis, and a server with its default settings. */
export async function startInstallation(onEnd) {
  const postgres = await startPostgres({ fsync: true });
  onEnd(() => postgres.dispose());
  const redis = await startRedis();
  onEnd(() => redis.dispose());
  const site = await Installation.start({ postgres, redis });
  onEnd(() => site.dispose());
  return site;
}

/** The public API, and one managed worker of the default size. */
export async function startBerthage(site, slots) {
  const { id } = await site.call('createProject', { org: 'default', body: { slug: 'bench' } });
  const deployed = await site.cli([
    'deploy',
    resolve('test/bench/agent'),
    '--project',
    id,
    '--concurrency',
    String(slots),
  ]);
  if (deployed.code !== 0) throw new Error(deployed.stdout + deployed.stderr);
  const [url, headers] = [
    `${site.url}/v1/projects/${id}/environments/preview/runs?wait=60`,
    { authorization: `Bearer ${site.token}` },
  ];
  return { name: 'Berthage', run: async (input) => (await post(url, headers, { workflow: 'steps', input })).output };
}

/** Restate with its default settings, on loopback and with its telemetry off. */
export async function startRestate(onEnd) {
  const binary = join(
    RESTATE,
    `node_modules/@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`,
  );
  if (!existsSync(binary))
    execFileSync('npm', ['ci', '--ignore-scripts'], {
      cwd: RESTATE,
      stdio: ['ignore', process.stderr, process.stderr],
    });
  const folder = mkdtempSync(join(tmpdir(), 'restate-'));
  onEnd(() => rmSync(folder, { recursive: true, force: true }));

  const [node, ingress, admin, service] = [await freePort(), await freePort(), await freePort(), await freePort()];
  const env = {
    DO_NOT_TRACK: '1',
    RESTATE_DISABLE_TELEMETRY: 'true',
    RESTATE_LOGGING: 'ERROR',
    RESTATE_LOG_FILTER: 'error',
    RESTATE_ADVERTISED_ADDRESS: `http://127.0.0.1:${node}/`,
    RESTATE_BIND_ADDRESS: `127.0.0.1:${node}`,
    RESTATE_INGRESS__BIND_ADDRESS: `127.0.0.1:${ingress}`,
    RESTATE_ADMIN__BIND_ADDRESS: `127.0.0.1:${admin}`,
  };
  for (const [command, ...args] of [
    [binary, '--base-dir', folder, '--listen-mode', 'tcp', '--bind-ip', '127.0.0.1', '--advertised-host', '127.0.0.1'],
    [process.execPath, join(RESTATE, 'service.js'), String(service)],
  ]) {
    const child = spawn(command, args, { env, stdio: 'ignore' });
    onEnd(() => endProcess(child, 'SIGKILL'));
  }

  const run = (input) => post(`http://127.0.0.1:${ingress}/bench/steps`, {}, input);
  const succeeds = (attempt) =>
    until(
      () => attempt().catch((error) => error),
      (answer) => !(answer instanceof Error),
    );
  await succeeds(() => post(`http://127.0.0.1:${admin}/deployments`, {}, { uri: `http://127.0.0.1:${service}` }));
  await succeeds(() => run({ number: 0 }));
  return { name: 'Restate', run };
}
