import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Agent } from '../support/agent';
import { onTestFinished } from '../support/current-test';
import { useInstallation } from '../support/fixtures';
import { OutsideWorld } from '../support/outside-world';
import { times, until } from '../support/wait';
import { scrape, steadyLoad } from './support';

const THREE_SECONDS = (3 / 86_400).toFixed(8);
const KEPT_BRIEFLY = ['RUN', 'RUN_AUDIT', 'LOG', 'SAMPLE', 'DEPLOYMENT', 'ARTIFACT', 'DELIVERY'];
const ROLLUPS = ['usage_rollups', 'peak_rollups', 'worker_rollups'];

const site = useInstallation({ env: { BERTHAGE_ROLL_UP_EVERY_MS: '1000' } });
const world = await OutsideWorld.start();
// These tests look at the tables all the time, and a new connection for each look would cost more than the server does.
let pool;
const rowsOf = async (text, values) =>
  (await (pool ??= new pg.Pool({ connectionString: site.databaseUrl })).query(text, values)).rows;
afterAll(() => Promise.all([world.close(), pool?.end()]));

const ids = async (table, where = 'true', ...values) =>
  (await rowsOf(`SELECT id FROM ${table} WHERE ${where} ORDER BY id`, values)).map(({ id }) => id);
const count = async (table, where = 'true', ...values) =>
  (await rowsOf(`SELECT count(*)::int FROM ${table} WHERE ${where}`, values))[0].count;
const loses = (...query) => until(async () => (await count(...query)) === 0);

/** Keeps what the statement locks until the returned function is called. */
async function lock(statement) {
  const session = new pg.Client(site.databaseUrl);
  await session.connect();
  onTestFinished(() => session.end());
  await session.query(`BEGIN; ${statement}`);
  return () => session.query('ROLLBACK');
}

let busy, history, made;

// History is made under the default retention. Then the server restarts, and keeps most things for three seconds.
beforeAll(async () => {
  busy = await Agent.create(site, world);
  history = await Agent.create(site, world);
  await busy.deploy();
  const deploy = (name, files) => history.deploy({ [name]: '', ...files });
  const installed = { 'berthage.yaml': 'command: node worker.js\ninstall: touch installed\n' };
  made = { unused: await history.upload({ unused: '' }), ofHeldRun: await deploy('held') };

  made.held = await history.submit([{ name: 'call', policy: 'hold', gate: 'never', emits: ['a chunk'] }]);
  await until(() => count('output_pieces'));
  await history.signal((await world.reached('call'))[0]);
  await history.becomes(made.held, 'held');
  made.target = await deploy('target');
  made.current = await deploy('current');
  made.left = await deploy('left', installed);
  await history.rollout((await history.call('rollBack', { body: {} })).id);
  for (const value of times(10, String)) await history.call('setProjectSecret', { name: 'A', body: { value } });
  await history.rollout((await history.call('listDeployments')).items[0].id);

  await busy.run([{ name: 'say', does: 'print', amount: 'a line' }]);
  for (const table of ['worker_logs', ...ROLLUPS]) await until(() => count(table));
  await site.controller.stop();
  made.rows = { installs: await count('installs'), samples: await count('worker_samples') };
  await site.sql("UPDATE worker_samples SET at = at - interval '1 min'");
  for (const table of ROLLUPS) await site.sql(`UPDATE ${table} SET hour = hour - interval '2 days'`);
  site.controller.env.BERTHAGE_USAGE_KEEP_DAYS = '1';
  for (const kind of KEPT_BRIEFLY) site.controller.env[`BERTHAGE_${kind}_KEEP_DAYS`] = THREE_SECONDS;
  await site.controller.start();
});

test('old deployments, artifacts and installs go, but for what a rollback or an unfinished run needs', async () => {
  const { unused, left, target, current, ofHeldRun } = made;
  expect(made.rows.installs).toBe(1);
  await loses('artifacts', 'id = ANY($1)', [unused, left.artifactId]);
  await until(async () => (await count('deployments', 'project_id = $1', history.projectId)) === 12);
  expect(await ids('artifacts', 'project_id = $1', history.projectId)).toEqual(
    [ofHeldRun, target, current].map(({ artifactId }) => artifactId),
  );
  expect([await count('installs'), await count('install_chunks')]).toEqual([0, 0]);
});

test('an unfinished run keeps its incident and its exited worker, which go when it does', async () => {
  const { attempts } = await history.get(made.held);
  const exited = "exited_at IS NOT NULL AND project_id = $1 AND exited_at < now() - interval '10 min'";
  await until(() => count('usage_cursors', 'worker_id = $1 AND done', attempts[0].workerId));
  await site.sql(
    "UPDATE workers SET exited_at = exited_at - interval '11 min' WHERE id IN (SELECT worker_id FROM usage_cursors WHERE done)",
  );
  await until(async () => (await count('workers', exited, history.projectId)) === 1);
  expect((await history.get(made.held)).attempts).toEqual(attempts);
  expect(await count('incidents')).toBe(1);
  expect(await count('audit_entries', "action = 'submit_run' AND target = $1", made.held)).toBe(1);
  expect(await count('output_pieces')).toBe(1);

  await history.call('cancelRun', { runId: made.held });
  await loses('output_pieces');
  await loses('workers', exited, history.projectId);
  await loses('incidents');
  await loses('artifacts', 'id = $1', made.ofHeldRun.artifactId);
  expect((await history.refusal('getRun', { runId: made.held })).code).toBe('NOT_FOUND');
});

test('a rollback still finds its target', async () => {
  const rolledBack = await history.rollout((await history.call('rollBack', { body: {} })).id);
  expect(rolledBack).toMatchObject({ status: 'active', artifactId: made.target.artifactId });
});

test('removing deployments takes the project’s lock, and an experiment that waited behind it is refused', async () => {
  const [newest, , , old] = (await history.call('listDeployments')).items;
  const waits = (statement) =>
    until(() =>
      count('pg_stat_activity', "wait_event_type = 'Lock' AND datname = current_database() AND query ~ $1", statement),
    );
  // Retention would give way to an ordinary lock, so its removal of this deployment is made to wait with no timeout.
  await site.sql(`
    CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock(16); RETURN OLD; END';
    CREATE TRIGGER wait_for_test BEFORE DELETE ON deployments FOR EACH ROW WHEN (OLD.id = '${old.id}')
    EXECUTE FUNCTION wait_for_test()`);
  const unlock = await lock('SELECT pg_advisory_xact_lock(16)');
  // It is no longer one of the last ten.
  await site.sql('UPDATE deployments SET number = number + 10 WHERE id = $1', [newest.id]);
  await waits('DELETE FROM deployments');
  const refusal = history.refusal('startExperiment', { deploymentId: old.id, body: { workflow: 'echo', inputs: [1] } });
  await waits('FROM projects');

  await unlock();
  await loses('deployments', 'id = $1', old.id);
  expect((await refusal).code).toBe('NOT_FOUND');
});

test('old logs, samples and rollups go', async () => {
  expect(made.rows.samples).toBeGreaterThan(0);
  await loses('worker_logs');
  await loses('worker_samples', "at < now() - interval '1 min'");
  for (const table of ROLLUPS) await loses(table, "hour < now() - interval '1 day'");
});

test('a run stays until its usage is rolled up, and a retry as long as the run that it retries', async () => {
  await loses('runs');
  const unlock = await lock('SELECT FROM usage_watermark FOR UPDATE');

  const { id: failed } = await busy.run([{ name: 'fail', does: 'throw', amount: 'no' }]);
  // These two have no attempt to wait for, since no worker takes them.
  await busy.call('stopEnvironment');
  await until(async () => (await busy.workers()).length === 0);
  const { id: retry } = await busy.call('retryRun', { runId: failed, body: {} });
  const bystander = await busy.submit([]);
  for (const runId of [retry, bystander]) await busy.call('cancelRun', { runId });
  await loses('runs', 'id = $1', bystander);
  expect(await ids('runs')).toEqual([failed, retry]);

  await unlock();
  await loses('runs');
  await busy.call('startEnvironment');
});

test('the tables stay level under steady load, and usage and metrics still count every run', async () => {
  const completed = async () => (await scrape(site))['berthage_runs_ended_total{status="completed"}'];
  const counted = async () => (await site.sql('SELECT coalesce(sum(runs), 0) AS runs FROM usage_rollups'))[0].runs;
  const [{ id: workerId }] = await busy.settlesAt(1);
  const before = { completed: await completed(), counted: await counted() };
  const submit = () => busy.call('submitRun', { body: { workflow: 'echo', input: 1 }, query: { wait: 30 } });
  let newest;
  const load = steadyLoad(1, async () => (newest = (await submit()).id));
  onTestFinished(() => load.stop());

  // Twice over, all that was there goes while the load lasts.
  for (let round = 0; round < 2; round++) {
    const from = load.done;
    await until(() => load.done > from + 50);
    const mark = newest;
    await loses('runs', 'id <= $1', mark);
    await loses('steps', 'run_id <= $1', mark);
    await loses('attempts', 'run_id <= $1 AND worker_id = $2', mark, workerId);
    await loses('audit_entries', "action = 'submit_run' AND target <= $1", mark);
  }
  await load.stop();

  await loses('runs');
  await loses('audit_entries', "action = 'submit_run'");
  expect([await count('steps'), await count('attempts', 'worker_id = $1', workerId)]).toEqual([0, 1]);
  expect(await counted()).toBe(before.counted + load.done);
  await until(async () => (await completed()) === before.completed + load.done);
  await until(async () => (await count('event_counts')) < 10);
  expect(await count('audit_entries', "action = 'deploy'")).toBe(5);

  // Its runs are all gone, and the worker goes on from the right ordinal.
  expect((await submit()).attempts).toMatchObject([{ workerId, endReason: 'finished' }]);
});

test('a waiting run keeps its code, its journal, its unread signals and its children', async () => {
  const { artifactId } = (await busy.call('listDeployments')).items[0];
  const runId = await busy.submit([{ child: [] }, { waitFor: 'first' }, { waitFor: 'second' }, { child: [] }]);
  await busy.call('signalRun', { runId, body: { name: 'second', value: 'early' } });
  await busy.journalShows(runId, 'completed', 'waiting');
  const bystander = await busy.run([]);
  const unneeded = await busy.deploy({ unneeded: '' });
  await busy.deploy({ target: '' });
  const newest = await busy.deploy({ newest: '' });
  await site.sql('UPDATE deployments SET number = number + 10 WHERE id = $1', [newest.id]);

  // These two are younger than all that the run needs.
  await loses('runs', 'id = $1', bystander.id);
  await loses('artifacts', 'id = $1', unneeded.artifactId);
  expect(await busy.get((await busy.steps(runId))[0].childRunId)).toMatchObject({ status: 'completed' });
  await busy.call('signalRun', { runId, body: { name: 'first', value: 'late' } });
  const { output, attempts } = await busy.ended(runId);
  expect([output, attempts.at(-1).artifactId]).toEqual([[[], 'late', 'early', []], artifactId]);
  for (const table of ['runs', 'signals']) await loses(table);
});
