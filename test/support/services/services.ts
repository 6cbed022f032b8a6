import { execFile, execFileSync, spawn } from 'node:child_process';
import { chownSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import pg from 'pg';
import { endProcess, freePort, until } from '../wait';
import { onThisMachine, unpacked } from './binaries';

const NOBODY = 65534;
const DOCKER_SOCKETS = ['/var/run/docker.sock', join(homedir(), '.docker/run/docker.sock')];

async function dockerAnswers() {
  if (!process.env.DOCKER_HOST && !DOCKER_SOCKETS.some(existsSync)) return false;
  const { getContainerRuntimeClient } = await import('testcontainers');
  return getContainerRuntimeClient().then(Boolean, () => false);
}

/** The machine's own program; else undefined, for a container; else one unpacked from a package. */
async function locate(program) {
  const forced = process.env.BERTHAGE_TEST_UNPACK_WITH;
  if (forced) return unpacked(program, [forced]);
  return onThisMachine(program) ?? ((await dockerAnswers()) ? undefined : unpacked(program));
}

function asProcess({ folder, env }, program, args, { stopSignal, ...options }) {
  let child;
  const endWithUs = () => child?.kill(stopSignal);
  process.once('exit', endWithUs);
  return {
    start() {
      child = spawn(join(folder, program), args, { ...options, env: { ...process.env, ...env }, stdio: 'ignore' });
    },
    stop: () => endProcess(child, stopSignal),
    remove: () => process.off('exit', endWithUs),
  };
}

async function asContainer(image, containerPort, port, environment, command) {
  const { GenericContainer } = await import('testcontainers');
  const definition = new GenericContainer(image)
    .withExposedPorts({ container: containerPort, host: port })
    .withEnvironment(environment)
    .withCommand(command);
  let container;
  return {
    async start() {
      if (container) await container.restart();
      else container = await definition.start();
    },
    stop: () => execFileSync('docker', ['kill', container.getId()], { stdio: 'ignore' }),
    remove: () => container.stop(),
  };
}

/** `stop` is a crash, and `start` brings it back on the same port. */
async function running(url, host, answers, folder) {
  let isUp = false;
  const service = {
    url,
    async start() {
      if (isUp) return;
      isUp = true;
      await host.start();
      await until(
        () =>
          answers().then(
            () => true,
            (error) => error,
          ),
        (answer) => answer === true,
      );
    },
    async stop() {
      if (isUp) await host.stop();
      isUp = false;
    },
    async dispose() {
      await service.stop();
      await host.remove();
      if (folder) rmSync(folder, { recursive: true, force: true });
    },
  };
  await service.start().catch(async (error) => {
    await service.dispose();
    throw error;
  });
  return service;
}

export async function sql(url, text, values = []) {
  const client = new pg.Client(url).on('error', () => undefined);
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

export async function redisCommand(url, ...command) {
  const client = new Redis(url, { retryStrategy: () => null }).on('error', () => undefined);
  return client.call(...command).finally(() => client.disconnect());
}

/** A standby is a copy of its primary's files, which a container does not share. */
export async function canStartStandby() {
  const binaries = await locate('postgres');
  return binaries !== undefined && existsSync(join(binaries.folder, 'pg_basebackup'));
}

/**
 * Tests crash only the server, never the machine, so they can do without fsync. The benchmark cannot. With the URL
 * `standbyOf`, the new server is a streaming standby of that one.
 */
export async function startPostgres({ fsync = false, parentFolder = tmpdir(), standbyOf } = {}) {
  const [binaries, port] = [await locate('postgres'), await freePort()];
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const answers = () => sql(url, 'SELECT 1');
  // Its zone is not UTC, so that a time which is stored shifted shows.
  const settings = [`fsync=${fsync}`, 'max_connections=400', 'timezone=Asia/Kathmandu'].flatMap((setting) => [
    '-c',
    setting,
  ]);
  if (!binaries)
    return running(
      url,
      await asContainer('postgres:17', 5432, port, { POSTGRES_HOST_AUTH_METHOD: 'trust' }, settings),
      answers,
    );

  const folder = mkdtempSync(join(parentFolder, 'berthage-postgres-'));
  // PostgreSQL refuses to run as root.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY, cwd: folder } : {};
  if (user.uid) chownSync(folder, NOBODY, NOBODY);
  const initdb = ['-D', folder, '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--no-locale', '--no-sync'];
  const copy = ['-D', folder, '-d', standbyOf, '--write-recovery-conf', '--checkpoint=fast', '--no-sync'];
  await promisify(execFile)(join(binaries.folder, standbyOf ? 'pg_basebackup' : 'initdb'), standbyOf ? copy : initdb, {
    ...user,
    env: { ...process.env, ...binaries.env },
  });
  const args = ['-D', folder, '-p', String(port), '-h', '127.0.0.1', '-k', '', ...settings];
  return running(url, asProcess(binaries, 'postgres', args, { ...user, stopSignal: 'SIGQUIT' }), answers, folder);
}

export async function startRedis() {
  const [binaries, port] = [await locate('redis-server'), await freePort()];
  const url = `redis://127.0.0.1:${port}`;
  const host = binaries
    ? asProcess(binaries, 'redis-server', ['--port', String(port), '--bind', '127.0.0.1', '--save', ''], {
        cwd: tmpdir(),
        stopSignal: 'SIGKILL',
      })
    : await asContainer('redis:7', 6379, port, {}, ['redis-server', '--save', '']);
  return running(url, host, () => redisCommand(url, 'PING'));
}
