import { randomBytes } from 'node:crypto';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Client } from '@berthage/client';
import { operations } from '@berthage/contracts';
import { ProcessRuntime } from '@berthage/runtimes';
import { poolFolders } from './cgroups';
import { cleanEnv, runCli } from './cli';
import { ServerProcess } from './server-process';
import { sql, startPostgres, startRedis } from './services/services';
import { freePort } from './wait';

export const unique = () => randomBytes(6).toString('hex');

export const tokenOf = (link) => new URL(link).hash.slice(1);

/** Holds every answer to the contract that the OpenAPI document is made from. */
class CheckedClient extends Client {
  async send(name, request = {}) {
    const answer = await super.send(name, request);
    operations[name].response?.parse(answer.body);
    return answer;
  }
}

/**
 * Real servers on a fresh database. `roles` has one entry for each process, and `workerApiUrl` maps their addresses to those that
 * workers use. `ownPostgres` and `ownRedis` (true, or options) start a `site.postgres` or `site.redis` that a test may stop.
 * On a PostgreSQL with `tls`, the servers connect as a role that is no superuser.
 */
export class Installation {
  token = `bth_pk_${unique()}${unique()}`;
  folder = mkdtempSync(join(tmpdir(), 'berthage-test-'));

  static async start(options = {}) {
    const site = new Installation();
    await site.boot(options).catch(async (error) => {
      await site.dispose();
      throw error;
    });
    return site;
  }

  async boot({
    embedded = false,
    roles = ['all'],
    env = {},
    postgres,
    redis,
    ownPostgres = false,
    ownRedis = false,
    bin,
    worksLong,
    launcher,
    workerApiUrl = (urls) => urls.join(','),
  }) {
    if (ownPostgres) postgres = this.postgres = await startPostgres({ ...ownPostgres });
    if (ownRedis) redis = this.redis = await startRedis({ ...ownRedis });
    const shared = {
      // From version 22 on, Node keeps compiled modules here, which shortens each start.
      NODE_COMPILE_CACHE: resolve('node_modules/.cache/node'),
      BERTHAGE_ADMIN_TOKEN: this.token,
      BERTHAGE_SECRET_KEY: randomBytes(32).toString('base64'),
      // One key serves all the tests of a file, and they poll.
      BERTHAGE_MAX_REQUESTS_PER_SECOND: '1000000',
      BERTHAGE_MAX_RUN_REQUESTS_PER_SECOND: '1000000',
      BERTHAGE_HEAVY_WORK_PERCENT: '100',
    };
    if (!embedded) {
      const name = `test_${unique()}`;
      const adminUrl = postgres?.url ?? process.env.TEST_DATABASE_URL;
      await sql(adminUrl, `CREATE DATABASE ${name}`);
      this.databaseUrl = adminUrl.replace(/postgres$/, name);
      Object.assign(shared, {
        DATABASE_URL: (await postgres?.handOver?.(name)) ?? this.databaseUrl,
        REDIS_URL: redis?.url ?? process.env.TEST_REDIS_URL,
        BERTHAGE_REDIS_PREFIX: name,
      });
    }

    this.servers = [];
    for (const role of roles)
      this.servers.push(
        new ServerProcess({
          bin,
          worksLong,
          launcher,
          role,
          port: await freePort(),
          dataDir: join(this.folder, `data-${this.servers.length}`),
        }),
      );
    this.apis = this.servers.filter(({ role }) => role !== 'controller');
    this.controller = this.servers.find(({ role }) => role !== 'api');
    shared.BERTHAGE_WORKER_API_URL = await workerApiUrl(this.apis.map(({ url }) => url));
    const own = typeof env === 'function' ? env(this.apis.map(({ url }) => url)) : env;
    for (const server of this.servers) server.env = cleanEnv(this.folder, { ...shared, ...own });
    await Promise.all(this.servers.map((server) => server.start()));

    this.connect({ url: this.apis[0].url, token: this.token, databaseUrl: this.databaseUrl });
  }

  connect({ url, token, databaseUrl }) {
    Object.assign(this, { url, token, databaseUrl, client: this.clientFor(token, url) });
  }

  clientFor(token, url = this.url) {
    return new CheckedClient(url, token);
  }

  call(name, request) {
    return this.client.call(name, request);
  }

  cli(args, { env, cwd = this.folder, input } = {}) {
    return runCli(args, {
      cwd,
      input,
      env: cleanEnv(this.folder, { BERTHAGE_URL: this.url, BERTHAGE_TOKEN: this.token, ...env }),
    });
  }

  sql(text, values) {
    return sql(this.databaseUrl, text, values);
  }

  /** A new user, who comes in by invitation as anyone would. */
  async addMember(org, role, projectId) {
    const [email, password] = [`${unique()}@example.com`, `password ${unique()}`];
    const { url } = await this.call('createInvitation', { org, body: { email, role, projectId } });
    const body = { token: tokenOf(url), name: role, password, keyName: 'test' };
    const { user, token } = await this.clientFor().call('signUp', { body });
    return { ...user, password, token, client: this.clientFor(token) };
  }

  /** Every row of every table, as text. */
  async dump() {
    const tables = await this.sql(
      `SELECT format('%I.%I', schemaname, tablename) AS name FROM pg_tables WHERE schemaname = 'public'`,
    );
    const rows = await this.sql(tables.map(({ name }) => `SELECT t::text FROM ${name} t`).join(' UNION ALL '));
    return rows.map(({ t }) => t).join('\n');
  }

  /** Leaves no process, cgroup or file behind, and fails if a server logged a fault of its own. */
  async dispose() {
    const servers = this.servers ?? [];
    await Promise.all(servers.map((server) => server.stop(server.env?.DATABASE_URL ? 'SIGKILL' : 'SIGTERM')));
    await Promise.all([this.postgres?.dispose(), this.redis?.dispose()]);
    const leftOver = [];
    for (const { dataDir } of servers.filter(({ dataDir }) => existsSync(join(dataDir, 'runtime.json')))) {
      const runtime = new ProcessRuntime({ dataDir, enforcement: 'auto', sandbox: 'none', firstWorkerUid: 2_000_000 });
      await runtime.close({ removeWorkers: true });
      leftOver.push(...poolFolders(runtime.id).filter(existsSync));
    }
    rmSync(this.folder, { recursive: true, force: true });
    const faults = servers.flatMap((server) => server.faults);
    if (faults.length > 0) throw new Error(`A server logged faults:\n${faults.slice(0, 5).join('\n')}`);
    if (leftOver.length > 0) throw new Error(`Cgroups were left behind: ${leftOver.join(', ')}`);
  }
}
