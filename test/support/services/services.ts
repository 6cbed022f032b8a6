import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { homedir, tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import pg from 'pg';
import { endProcess, freePort, until } from '../wait';
import { makeAuthority } from './authority';
import { onThisMachine, unpacked } from './binaries';

export const PASSWORD = 'a-password-of-the-tests';
const NOBODY = 65534;
const DOCKER_SOCKETS = ['/var/run/docker.sock', join(homedir(), '.docker/run/docker.sock')];

async function dockerAnswers() {
  if (!process.env.DOCKER_HOST && !DOCKER_SOCKETS.some(existsSync)) return false;
  const { getContainerRuntimeClient } = await import('testcontainers');
  return getContainerRuntimeClient().then(Boolean, () => false);
}

/** The machine's own program; else undefined, for a container; else one unpacked from a package. */
async function locate(program) {
  if (process.env.BERTHAGE_TEST_IN_DOCKER) return undefined;
  const forced = process.env.BERTHAGE_TEST_UNPACK_WITH;
  if (forced) return unpacked(program, [forced]);
  return onThisMachine(program) ?? ((await dockerAnswers()) ? undefined : unpacked(program));
}

const locateHere = (program) => onThisMachine(program) ?? unpacked(program);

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
  const { GenericContainer, getContainerRuntimeClient, Wait } = await import('testcontainers');
  const definition = new GenericContainer(image)
    .withExposedPorts({ container: containerPort, host: port })
    .withEnvironment(environment)
    .withCommand(command)
    // The default starts three programs in the container ten times a second, and gives up after a minute.
    .withWaitStrategy(Wait.forLogMessage(/ready to accept connections/i))
    .withStartupTimeout(400_000);
  let container;
  return {
    async start() {
      if (container) await container.restart();
      else container = await definition.start();
    },
    stop: async () => (await getContainerRuntimeClient()).container.getById(container.getId()).kill(),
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
 *
 * With `tls` it is like a hosted service: every role but `postgres` needs TLS and a password, and the certificate, which is
 * for `localhost`, comes from its own `authority`. `hba` adds rules before those. `handOver` gives the URL for a server.
 */
export async function startPostgres({
  fsync = false,
  parentFolder = tmpdir(),
  standbyOf,
  tls = false,
  hba = [],
  settings: own = [],
} = {}) {
  // A container would need the certificate's files, with an owner that it knows.
  const [binaries, port] = [tls ? locateHere('postgres') : await locate('postgres'), await freePort()];
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const answers = () => sql(url, 'SELECT 1');
  // Its zone is not UTC, so that a time which is stored shifted shows.
  const settings = [`fsync=${fsync}`, 'max_connections=400', 'timezone=Asia/Kathmandu', `ssl=${tls}`, ...own].flatMap(
    (setting) => ['-c', setting],
  );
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
  const secured = tls ? demandTls(folder, hba, url) : {};
  const host = asProcess(binaries, 'postgres', args, { ...user, stopSignal: 'SIGQUIT' });
  return Object.assign(await running(url, host, answers, folder), { port, folder }, secured);
}

function demandTls(folder, hba, url) {
  const authority = makeAuthority(folder);
  authority.issue('server', 'localhost');
  if (process.getuid() === 0) for (const file of readdirSync(folder)) chownSync(join(folder, file), NOBODY, NOBODY);
  const admin = ['all', 'replication'].map((database) => `host ${database} postgres 127.0.0.1/32 trust`);
  const rules = [...hba, ...admin, 'hostssl all all 127.0.0.1/32 scram-sha-256'];
  writeFileSync(join(folder, 'pg_hba.conf'), `${rules.join('\n')}\n`);
  return {
    authority,
    /** Gives a database to a new role of the same name, which is no superuser. The URL verifies the server in full. */
    async handOver(database) {
      await sql(url, `CREATE USER ${database} PASSWORD '${PASSWORD}'; ALTER DATABASE ${database} OWNER TO ${database}`);
      const place = `localhost:${new URL(url).port}/${database}`;
      return `postgres://${database}:${PASSWORD}@${place}?sslmode=verify-full&sslrootcert=${authority.ca}`;
    },
  };
}

/** `settings` are arguments of the program. With `password`, the URL has one. */
export async function startRedis({ program = 'redis-server', password = false, settings = [] } = {}) {
  const isUsual = program === 'redis-server' && settings.length === 0;
  const [binaries, port] = [isUsual ? await locate(program) : locateHere(program), await freePort()];
  const url = `redis://${password ? `:${PASSWORD}@` : ''}127.0.0.1:${port}`;
  const args = ['--save', '', ...(password ? ['--requirepass', PASSWORD] : []), ...settings];
  const folder = mkdtempSync(join(tmpdir(), 'berthage-redis-'));
  const host = binaries
    ? asProcess(binaries, program, ['--port', String(port), '--bind', '127.0.0.1', ...args], {
        cwd: folder,
        stopSignal: 'SIGKILL',
      })
    : await asContainer('redis:7', 6379, port, {}, [program, '--protected-mode', 'no', ...args]);
  return running(url, host, () => redisCommand(url, 'PING'), folder);
}

/** In front of `postgres`, for the `users` that have the tests' password. `settings` are lines of its configuration. */
export async function startPgBouncer(postgres, users, settings) {
  const [folder, port] = [mkdtempSync(join(tmpdir(), 'berthage-pgbouncer-')), await freePort()];
  const { cert, key } = postgres.authority.issue(`pooler-${port}`, 'localhost');
  const config = [
    ...['[databases]', `* = host=127.0.0.1 port=${postgres.port}`],
    ...['[pgbouncer]', 'listen_addr = 127.0.0.1', `listen_port = ${port}`, 'unix_socket_dir ='],
    ...['auth_type = scram-sha-256', 'auth_file = users.txt', 'server_tls_sslmode = require'],
    ...['client_tls_sslmode = allow', `client_tls_cert_file = ${cert}`, `client_tls_key_file = ${key}`],
    ...settings,
  ];
  writeFileSync(join(folder, 'pgbouncer.ini'), `${config.join('\n')}\n`);
  writeFileSync(join(folder, 'users.txt'), users.map((user) => `"${user}" "${PASSWORD}"\n`).join(''));
  // It refuses to run as root too.
  const user = process.getuid() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) for (const path of [folder, key]) chownSync(path, NOBODY, NOBODY);
  const options = { ...user, cwd: folder, stopSignal: 'SIGKILL' };
  const host = asProcess(locateHere('pgbouncer'), 'pgbouncer', ['pgbouncer.ini'], options);
  const answers = () => {
    const socket = connect(port, '127.0.0.1');
    return once(socket, 'connect').finally(() => socket.destroy());
  };
  const service = await running(undefined, host, answers, folder);
  return Object.assign(service, { inFrontOf: (url) => Object.assign(new URL(url), { port }).href });
}

let postgresHere;

/** The real libpq, to compare with. An unpacked PostgreSQL may have left `psql` to the machine. */
export function psqlPath() {
  const { folder, env } = (postgresHere ??= locateHere('postgres'));
  return { path: existsSync(join(folder, 'psql')) ? join(folder, 'psql') : '/usr/bin/psql', env };
}
