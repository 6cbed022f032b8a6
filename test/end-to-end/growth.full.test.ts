import { readFileSync } from 'node:fs';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { scrape } from '../operations/support';
import { endReasons, host, newAgent, useInstallation } from '../support/fixtures';
import { endsOf, growingAgent, MEMORY_AGENT, memoryRun, setCeiling, submitMemoryRun } from '../support/growth';
import { until } from '../support/wait';
import { receiver } from '../support/webhook-receiver';

// The lease is long, so that a worker stays frozen for as long as a new controller takes to start on a busy machine.
const site = useInstallation({
  roles: ['api', 'controller'],
  env: {
    BERTHAGE_SHRINK_AFTER_MS: '1000',
    BERTHAGE_LEASE_MS: '120000',
    BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
  },
});

const usedMib = async (agent) => (await agent.call('getQuota')).used.memoryMib;

test('two workers that grow at once share what the quota has, and the kill of the other names its grown size', async () => {
  // Three places of 256 MiB, and room for one worker at 512 MiB and one at 1 GB.
  const quota = { cpuMillis: 750, memoryMib: 3 * 256 + 256 + 768 };
  const agent = await growingAgent(site, {
    ceiling: 'small-2x',
    minReplicas: 2,
    maxReplicas: 2,
    concurrency: 1,
    quota,
  });
  const webhook = await receiver(agent, { events: ['worker.grown', 'worker.growth_refused'] });
  const runIds = await Promise.all([1, 2].map(() => submitMemoryRun(agent, 'hold', { mib: 600, ms: 600_000 })));

  const runs = await until(
    () => Promise.all(runIds.map((runId) => agent.get(runId))),
    (both) =>
      both.some((run) => endReasons(run)[0] === 'oom') &&
      both.some(({ attempts }) => attempts[0]?.size.memoryMib === 1024),
  );
  expect(runs.map((run) => endsOf(run)[0]).sort()).toEqual(['null on small-2x', 'oom on small-1x']);
  expect(await usedMib(agent)).toBeLessThanOrEqual(quota.memoryMib);
  expect((await agent.workers('exited')).at(-1).exit.evidence).toContain(
    "its ceiling of 0.5 GB, and it could not grow: the project's quota",
  );

  const ofType = (type) => webhook.received.filter((event) => event.type === type).map(({ data }) => data);
  await until(() => ofType('worker.growth_refused').length > 0 && ofType('worker.grown').length >= 3);
  expect(ofType('worker.grown')[0]).toMatchObject({
    environment: 'production',
    fromMib: 256,
    size: { memoryMib: 512 },
  });
  expect(ofType('worker.growth_refused')[0].refusal).toEqual({
    reason: 'quota',
    message: "the project's quota of 1.75 GB has no room to grow it from 0.5 GB to 1 GB",
  });
  const metrics = await scrape(site);
  expect(metrics['berthage_worker_resizes_total{direction="grown"}']).toBeGreaterThanOrEqual(3);
  expect(metrics['berthage_growth_refusals_total{reason="quota"}']).toBeGreaterThanOrEqual(1);
});

test('a ceiling that is set on a running environment cuts no step, covers objects, and is hard again once cleared', async () => {
  const { agent } = await newAgent(site, { maxReplicas: 1, drainGraceMs: 0 });
  await agent.deploy(MEMORY_AGENT.typescript);
  const [first] = await agent.settlesAt(1);
  const openId = await submitMemoryRun(agent, 'light', { ms: 600_000 });
  await agent.journalShows(openId, 'running');

  await setCeiling(agent, 'small-1x');
  await until(async () => (await agent.workers('draining')).length === 1);
  const run = await memoryRun(agent, 'hold', { mib: 260, kind: 'objects' });
  expect(endsOf(run)).toEqual(['finished on small-1x']);
  expect((await agent.get(openId)).attempts).toMatchObject([{ workerId: first.id, endReason: null }]);
  const { workers: total } = await agent.call('getUsage');
  expect(total.sizes.map(({ size }) => size.name).sort()).toEqual(['micro', 'small-1x']);
  expect(total.memoryGibHours).toBeGreaterThan(total.workerHours / 4);

  await agent.call('cancelRun', { runId: openId });
  await agent.call('clearEscalation');
  await until(
    () => agent.workers(),
    (live) => live.length === 1 && ![first.id, run.attempts[0].workerId].includes(live[0].id),
  );
  expect(await usedMib(agent)).toBe(2 * 256);
  const hogId = await submitMemoryRun(agent, 'hold', { mib: 300 });
  expect(
    endsOf(
      await until(
        () => agent.get(hogId),
        (hog) => endReasons(hog)[0],
      ),
    )[0],
  ).toBe('oom on micro');
});

test.runIf(host.hasCgroups)('a Node worker shrinks in place, though a few buffers outlive the many', async () => {
  const agent = await growingAgent(site, { ceiling: 'small-1x', maxReplicas: 1 });
  const [{ id: workerId }] = await agent.settlesAt(1);
  // Left to itself, glibc changes its ways once it has freed a large block.
  await memoryRun(agent, 'garbage', { mib: 64 });
  const keptId = await submitMemoryRun(agent, 'leak', { mib: 16, mibPerSecond: 8 });
  expect(endsOf(await memoryRun(agent, 'hold', { mib: 300, ms: 1000 }))).toEqual(['finished on small-1x']);
  await agent.ended(keptId);
  await until(async () => (await usedMib(agent)) === 2 * 256);
  expect(await agent.workers()).toMatchObject([{ id: workerId, size: { name: 'micro' } }]);
});

/** Holds up the commit of a reservation, so that the controller can be killed after it has asked for it. */
async function holdReservations() {
  const session = new pg.Client(site.databaseUrl);
  await session.connect();
  onTestFinished(() => session.end());
  await session.query(`
    CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock(16); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER wait_for_test AFTER INSERT ON growths DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION wait_for_test();
    SELECT pg_advisory_lock(16)`);
  const isHeld = `SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 16 AND NOT granted`;
  return {
    reached: () => until(async () => (await site.sql(isHeld)).length > 0),
    release: () => session.query('SELECT pg_advisory_unlock(16)'),
  };
}

test.runIf(host.hasCgroups)(
  'the next controller finishes a growth that was only reserved, and later shrinks the worker',
  async () => {
    const agent = await growingAgent(site, { ceiling: 'small-1x', maxReplicas: 1, files: MEMORY_AGENT.python });
    const [{ id: workerId, pid }] = await agent.settlesAt(1);
    const [, cgroup] = /BERTHAGE_CGROUP_DIR=([^\0]+)/.exec(readFileSync(`/proc/${pid}/environ`, 'utf8'));
    const limitFile = readFileSync('/proc/self/cgroup', 'utf8').includes(':memory:')
      ? 'memory.limit_in_bytes'
      : 'memory.max';
    const limitMib = () => Number(readFileSync(`${cgroup}/${limitFile}`, 'utf8')) / 2 ** 20;

    const reservations = await holdReservations();
    const runId = await submitMemoryRun(agent, 'hold', { mib: 300 });
    await reservations.reached();
    await site.controller.kill();
    await reservations.release();
    await until(async () => (await usedMib(agent)) === 2 * 256 + 256);
    expect([limitMib(), (await agent.workers())[0].size.name]).toEqual([256, 'micro']);

    await site.controller.start();
    expect(endsOf(await agent.ended(runId))).toEqual(['finished on small-1x']);
    await until(async () => (await usedMib(agent)) === 2 * 256);
    expect(await agent.workers()).toMatchObject([{ id: workerId, size: { name: 'micro' }, grownFrom: null }]);
    expect(limitMib()).toBe(256);
  },
);

test('page cache and garbage grow no worker, and under the watchdog memory does', async () => {
  const agent = await growingAgent(site, { ceiling: 'small-1x', maxReplicas: 1, files: {} });
  const submit = (...moves) => agent.run(moves.map(([does, amount]) => ({ name: does, does, amount })));
  expect(endsOf(await submit(['streamFile', 300], ['churn', 0.4]))).toEqual(['finished on micro']);

  await site.controller.kill();
  site.controller.env.BERTHAGE_ENFORCEMENT = 'watchdog';
  await site.controller.start();
  await agent.deploy(MEMORY_AGENT.typescript);
  expect(await agent.settlesAt(1)).toMatchObject([{ enforcement: 'watchdog' }]);
  expect(endsOf(await memoryRun(agent, 'hold', { mib: 300, ms: 300 }))).toEqual(['finished on small-1x']);
});
