import { readFileSync } from 'node:fs';
import pg from 'pg';
import { expect, test } from 'vitest';
import { deployedAgent, newAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const site = useSharedInstallation();
const [HOUR_MS, DAY_MS] = [3_600_000, 86_400_000];
const iso = (ms) => new Date(ms).toISOString();

/** Runs the migration's batches, which fill in the stored runs, against a temporary table that hides the real one. */
async function countedByMigration(environmentId) {
  const sql = readFileSync('prisma/migrations/20261231050500_history/migration.sql', 'utf8');
  const batch = sql.split(/^--> \w+$/m)[1];
  const session = new pg.Client(site.databaseUrl);
  await session.connect();
  try {
    await session.query('CREATE TEMPORARY TABLE history_rollups (LIKE history_rollups INCLUDING ALL)');
    let last = null;
    do last = (await session.query(batch, [last])).rows[0].max;
    while (last !== null);
    const sums = 'SELECT ARRAY[sum(completed), sum(failed), sum(cancelled)]::int[] AS sums FROM history_rollups';
    return (await session.query(`${sums} WHERE environment_id = $1`, [environmentId])).rows[0].sums;
  } finally {
    await session.end();
  }
}

test.concurrent('counts each run once by how it ended, also one that never had a worker, and each kill', async () => {
  const { agent } = await deployedAgent(site);
  await agent.run([{ name: 'fine' }]);
  await agent.run([{ name: 'bad', does: 'throw', amount: 'no' }]);
  await agent.call('cancelRun', { runId: await agent.submit([], { startAt: iso(Date.now() + DAY_MS) }) });
  await agent.run([{ name: 'hog', does: 'allocate', amount: 300, policy: 'default' }]);

  const { total, points } = await until(
    () => agent.call('getHistory'),
    ({ total }) => total.kills > 0 && total.failed > 1,
  );
  expect(total).toMatchObject({ completed: 1, failed: 2, cancelled: 1, kills: 1 });
  expect(total.peakMemoryMib).toBeGreaterThanOrEqual(256);
  expect(total.meanMemoryMib).toBeLessThan(total.peakMemoryMib);
  expect(points.reduce((sum, { failed }) => sum + failed, 0)).toBe(2);
  expect((await agent.call('getHistory', { query: { environment: 'staging' } })).total.failed).toBe(0);
  expect((await agent.cli('history --since 1h')).stdout).toMatch(/^Total +1 +2 +1 +1 +\d+ MiB/m);
  expect(await countedByMigration((await agent.call('getEnvironment')).id)).toEqual([1, 2, 1]);
});

test.concurrent('gives every step of the window, and none for time that is not kept or has yet to come', async () => {
  const { agent } = await newAgent(site, { size: null });
  const history = (from, to) => agent.call('getHistory', { query: { from: iso(from), to: iso(to) } });
  const hour = Math.floor(Date.now() / HOUR_MS) * HOUR_MS - HOUR_MS;

  const { stepMs, points } = await history(hour + 1, hour + HOUR_MS - 1);
  expect([stepMs, points.length]).toEqual([60_000, 60]);
  expect(points[0]).toMatchObject({ at: iso(hour), completed: 0, peakMemoryMib: null });

  const all = await history(0, hour + 100 * DAY_MS);
  expect(Date.parse(all.from)).toBeGreaterThan(hour - 32 * DAY_MS);
  expect(Date.parse(all.to)).toBeLessThan(hour + DAY_MS);
  expect((await history(0, DAY_MS)).points).toEqual([]);
  expect((await agent.refusal('getHistory', { query: { environment: 'none' } })).code).toBe('NOT_FOUND');
});
