import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ContainerRuntime } from '@berthage/runtimes';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { LogCollector } from '../../libs/server/fleet/src/log-collector';
import { maskOf } from '../../libs/server/projects/src/secrets/mask';
import { cancelEnvironmentRuns } from '../../libs/server/runs/src/lifecycle/abort.store';
import { ENVIRONMENT_ID, useRunsDatabase } from '../lifecycle/runs-database';
import { times, until } from '../support/wait';
import { holdLocks } from './support';

const db = useRunsDatabase();
beforeEach(() => db.clear());

test('ending many runs at once locks them in the order of their ids, as writes and recovery do', async () => {
  for (const id of ['run_5', 'run_4', 'run_3', 'run_2', 'run_1']) await db.submit({ id });
  const lock = await holdLocks(db.url, "SELECT FROM runs WHERE id = 'run_3' FOR NO KEY UPDATE");
  const cancelled = db.database.transaction(async (tx) => {
    // It stays where it meets the lock, so that the test can see which runs it has by then.
    await tx.$executeRaw`SET LOCAL lock_timeout = 0`;
    return cancelEnvironmentRuns(tx, ENVIRONMENT_ID);
  });
  await lock.blocks('abort-environment-runs');
  const free = await db.sql('SELECT id FROM runs ORDER BY id FOR NO KEY UPDATE SKIP LOCKED');
  await lock.release();
  expect([free.map(({ id }) => id), (await cancelled).length]).toEqual([['run_4', 'run_5'], 5]);
});

test("a node that does not answer for logs holds up neither another worker's lines nor its last ones", async () => {
  const lines = [];
  const say = (text) => lines.push({ time: `2026-01-01T00:00:0${lines.length}.000000000Z`, stream: 'stdout', text });
  let events;
  const engine = {
    bootLines: [],
    watch: async (listeners) => (events = listeners),
    readLogs: (id) => (id === 'wrk_heard' ? Promise.resolve([...lines]) : new Promise(() => undefined)),
    close: () => undefined,
  };
  const runtime = new ContainerRuntime(engine, { bundlesDir: mkdtempSync(join(tmpdir(), 'berthage-bundles-')) });
  onTestFinished(() => rmSync(runtime.options.bundlesDir, { recursive: true }));
  onTestFinished(() => runtime.close({ removeWorkers: false }));
  await runtime.adopt();
  for (const id of [...times(12, (at) => `wrk_silent_${at}`), 'wrk_heard'])
    events.changed(id, 256, { phase: 'running' });
  await db.saveWorker({ id: 'wrk_heard' });
  const logs = new LogCollector(
    runtime,
    db.database,
    { maskFor: async () => maskOf([]) },
    { maxLogLines: 100 },
    console,
  );
  const stored = async () => (await db.sql('SELECT text FROM worker_logs ORDER BY id')).map(({ text }) => text);

  say('first');
  await logs.collectAll();
  await until(stored, (texts) => texts.length > 0);
  say('last');
  events.changed('wrk_heard', 256, { phase: 'ended', ending: { exitCode: 0, kernelKill: 'none' } });
  await until(() => runtime.exitOf('wrk_heard'));
  // A dead worker is removed once this has succeeded.
  const [, isCollected] = await Promise.all([logs.collectAll(), logs.collect('wrk_heard')]);
  expect([isCollected, await stored()]).toEqual([true, ['first', 'last']]);
});
