import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { appendFileSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { runCli } from '../support/cli';
import { deployedAgent, host, http, newAgent, useInstallation } from '../support/fixtures';
import { onThisMachine } from '../support/services/binaries';
import { sql, startPostgres } from '../support/services/services';
import { until } from '../support/wait';

/** A small file system of its own at `path`. Undefined where this user cannot mount one. */
function mountDisk(path, mib = 400) {
  if (spawnSync('mount', ['-t', 'tmpfs', '-o', `size=${mib}m,mode=755`, 'tmpfs', path]).status !== 0) return undefined;
  const ballast = join(path, 'ballast');
  return {
    path,
    fill() {
      expect(() => {
        for (;;) appendFileSync(ballast, Buffer.alloc(2 ** 22));
      }).toThrow('ENOSPC');
    },
    makeRoom: () => rmSync(ballast),
    unmount: () => execFileSync('umount', ['--lazy', path]),
  };
}

const folder = mkdtempSync(join(tmpdir(), 'berthage-disk-'));
const canMount = mountDisk(folder)?.unmount() !== undefined;
afterAll(() => rmdirSync(folder));

const FULL = { code: 'UNAVAILABLE', detail: expect.stringContaining("The database's disk is full") };
/** The next write to the log needs a new file, which is a fault that PostgreSQL ends itself for. */
const exhaustLog = (database) =>
  until(
    () =>
      sql(database, "SELECT pg_logical_emit_message(true, '', repeat('x', 17000000))").then(
        () => undefined,
        (error) => error,
      ),
    (error) => error !== undefined,
  );

/** Submits runs while the disk is full until one is refused. Each that was accepted must end well once there is room. */
async function survivesFullDisk(site, disk, { database, whileDown, recover }) {
  const { agent, world } = await deployedAgent(site);
  const inFlight = await agent.submit([
    { name: 'unsafe', policy: 'default', gate: 'full' },
    { name: 'large', does: 'returnText', amount: 3_000_000 },
  ]);
  await world.reached('unsafe');
  const accepted = new Map();
  const submit = async () => {
    const input = randomBytes(100_000).toString('hex');
    const answer = await http(site).post(`${agent.path}/runs`).send({ workflow: 'echo', input });
    if (answer.ok) accepted.set(answer.body.id, input);
    return answer;
  };
  await submit();

  disk.fill();
  const refused = await until(submit, ({ body }) => body.detail?.includes('disk'));
  expect([refused.status, refused.headers['retry-after']]).toEqual([503, '5']);
  expect(refused.body).toMatchObject(FULL);
  await until(async () => (await submit(), site.controller.log.includes("the database's disk is full")));
  world.open('full');
  await exhaustLog(database());
  await whileDown?.(submit);
  await http(site).get('/healthz').expect(200);

  disk.makeRoom();
  await recover?.();
  await until(async () => (await http(site).get('/readyz')).ok);
  await until(submit, ({ ok }) => ok);
  const runs = await agent.allEnded([...accepted.keys()]);
  expect(runs.filter(({ id, output }) => output !== accepted.get(id)).map(({ id }) => id)).toEqual([]);
  expect((await agent.ended(inFlight)).status).toBe('completed');
  expect(world.of('unsafe')).toHaveLength(1);
  return agent;
}

// In a container, the database would not be on the test's disk.
describe.skipIf(!canMount || !onThisMachine('postgres'))("PostgreSQL's disk", () => {
  let disk, postgres;
  afterAll(async () => {
    await postgres?.dispose();
    disk?.unmount();
  });
  const site = useInstallation(async () => {
    disk = mountDisk(folder);
    return { postgres: (postgres = await startPostgres({ parentFolder: folder })), env: { TMPDIR: folder } };
  });

  test('when full gives a clear error, loses nothing acknowledged, and serves again when there is room', async () => {
    // Its own recovery needs room too, so it has exited, or is about to. This is what systemd would do.
    const recover = () => postgres.stop().then(() => postgres.start());
    await survivesFullDisk(site, disk, { database: () => site.databaseUrl, recover });
  });

  test('is not the only one: a full TMPDIR refuses an upload, and says so', async () => {
    const { agent } = await newAgent(site);
    disk.fill();
    const refusal = await agent.upload().catch(({ problem }) => problem);
    disk.makeRoom();
    expect(refusal).toMatchObject({ status: 503, detail: expect.stringContaining("The server's disk is full") });
    expect(await agent.upload()).toMatch(/^art_/);
  });

  test.skipIf(!host.switchesUid)("nor does a full disk under the workers' own files lose a run", async () => {
    const { id } = JSON.parse(readFileSync(join(site.controller.dataDir, 'runtime.json'), 'utf8'));
    const own = mountDisk(`/var/tmp/berthage-${id}/workers`, 16);
    // This runs after the project's deletion. A worker whose folder vanished could not be removed.
    onTestFinished(() => until(() => readdirSync(own.path).length === 0).finally(own.unmount));
    const { agent, world } = await deployedAgent(site);
    const runId = await agent.submit([{ name: 'done' }, { name: 'cut', gate: 'go' }]);
    const [effect] = await world.reached('cut');

    own.fill();
    // While no worker's end has freed a page, a start fails at its very first file.
    const { agent: newcomer } = await newAgent(site);
    expect((await newcomer.deploy()).status).toBe('failed');
    expect(site.controller.log).toContain("Starting a worker failed: the server's disk is full");
    await agent.signal(effect);
    await until(async () => (await agent.workers('exited')).length > 1);
    own.makeRoom();
    world.open('go');
    expect((await agent.ended(runId)).status).toBe('completed');
    expect(world.of('done')).toHaveLength(1);
  });
});

describe.skipIf(!canMount)('the data folder, with the embedded database in it,', () => {
  let disk;
  const site = useInstallation(() => {
    mkdirSync(join(site.folder, 'data-0'));
    disk = mountDisk(join(site.folder, 'data-0'));
    return { embedded: true, env: { BERTHAGE_RUN_KEEP_DAYS: '0.002' } };
  });
  afterAll(async () => {
    await site.controller?.stop();
    disk.unmount();
  });
  const database = () => ({
    host: join(
      site.folder,
      readdirSync(site.folder).find((name) => name.startsWith('berthage-db-')),
    ),
    user: 'postgres',
  });

  test('does the same', async () => {
    const whileDown = (submit) => until(submit, ({ body }) => body.detail?.includes("database's disk is full"));
    await survivesFullDisk(site, disk, { database, whileDown });
  });

  test('is vacuumed and checkpointed, which nothing else would do', async () => {
    const state = async () =>
      (
        await sql(
          database(),
          "SELECT redo_lsn, reltuples FROM pg_control_checkpoint(), pg_class WHERE relname = 'runs'",
        )
      )[0];
    const before = await state();
    await until(state, ({ redo_lsn, reltuples }) => redo_lsn !== before.redo_lsn && reltuples > 0);
  });

  test('stops cleanly when full, and says why it cannot start', async () => {
    const { dataDir, env } = site.controller;
    disk.fill();
    await site.controller.stop();
    expect(site.controller.child.exitCode).toBe(0);
    const { code, stderr } = await runCli(['server', '--port', '0', '--data-dir', dataDir], { env });
    expect([code, stderr]).toEqual([1, expect.stringContaining(`The disk of ${dataDir} is full`)]);
  });
});
