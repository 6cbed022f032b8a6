import { resolve } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { times, until } from '../../support/wait';
import { deployAgent, startInstallation } from '../berthage';
import { inTurns, quantile, row, timed } from '../figures';
import { copyRun } from '../history';
import { idleShares } from '../idle';
import { applyLoad, applyRuns, inputOf, send } from '../load';
import { startRestate } from '../restate';

const DAY_MS = 86_400_000;
const MANY = 100_000;
const TIMERS = 10_000;
const WAKE_UPS_PER_ROUND = 100;
const WAKE_UP_EVERY_MS = 30;

const deployWaitingAgent = (site) => deployAgent(site, { folder: resolve('test/bench/waiting-agent') });

const submit = async ({ runsUrl, headers }, body) => (await send('POST', runsUrl, headers, body)).id;

/** Leaves `count` runs that have been on a worker and now wait. `dueAt` is SQL for the deadline of the nth. */
async function fillWithWaits(site, berthage, body, count, dueAt) {
  const runId = await submit(berthage, body);
  await berthage.agent.becomes(runId, 'waiting');
  await copyRun(site, runId, count, { runs: { wake_at: dueAt }, steps: { due_at: dueAt } });
  await berthage.agent.call('cancelRun', { runId });
}

/** Two installations side by side. In one, 100,000 runs wait for a signal in an environment that has scaled to zero. */
export async function measureWaitingRuns(onEnd) {
  const env = { BERTHAGE_SCALE_DOWN_AFTER_MS: '1000' };
  const site = await startInstallation(onEnd, { env });
  const waiting = await deployWaitingAgent(site);
  await fillWithWaits(site, waiting, { workflow: 'signalled' }, MANY, `now() + interval '1 day' + n * interval '1 s'`);
  await waiting.agent.call('updateEnvironment', { body: { minReplicas: 0 } });
  await waiting.agent.settlesAt(0);
  const idle = await idleShares(site);
  const workers = (await waiting.agent.workers()).length;

  const contenders = [await deployAgent(site), await deployAgent(await startInstallation(onEnd, { env }))];
  for (const contender of contenders) await applyRuns(contender, 64, 5000);
  const [beside, alone] = await inTurns(contenders, (contender) => applyRuns(contender, 64, 1500), 7);
  return [
    row('Workers for 100,000 waiting runs, against one', workers, 1, { atMost: 0 }),
    row('Percent of a core for the server meanwhile', idle.server, 2, { atMost: 1 }),
    row('The same with PostgreSQL and Redis', idle.server + idle.postgres + idle.redis, 2),
    row('Other runs a second beside them, against none', beside.perSecond, alone.perSecond, { atLeast: 1 / 1.1 }),
  ];
}

/** Berthage's runs have left their worker by the time that the signal is sent, or the deadline comes. */
export async function measureWakeUps(onEnd) {
  const site = await startInstallation(onEnd);
  const [berthage, restate] = [await deployWaitingAgent(site), await startRestate(onEnd)];
  const { agent, headers } = berthage;
  berthage.beginWait = async () => {
    const runId = await submit(berthage, { workflow: 'signalled' });
    await agent.becomes(runId, 'waiting');
    return async () => {
      await send('POST', `${site.url}/v1/runs/${runId}/signals`, headers, { name: 'go' });
      return (await send('GET', `${site.url}/v1/runs/${runId}?wait=60`, headers)).output;
    };
  };

  const afterSignals = async (contender) => {
    const latencies = [];
    for (const signal of await Promise.all(times(WAKE_UPS_PER_ROUND, () => contender.beginWait()))) {
      const sentAt = Date.now();
      latencies.push((await signal()) - sentAt);
    }
    return latencies;
  };
  const afterDeadlines = (contender) => {
    const first = Date.now() + 1000;
    const deadlines = times(WAKE_UPS_PER_ROUND, (at) => first + at * WAKE_UP_EVERY_MS);
    return Promise.all(deadlines.map(async (until) => (await contender.run('sleeps', { until })) - until));
  };

  const rows = [];
  for (const [cause, measure] of Object.entries({ 'a signal': afterSignals, 'a deadline': afterDeadlines })) {
    const [own, peer] = await latenciesInTurns([berthage, restate], measure);
    rows.push(
      row(`Milliseconds from ${cause} until the next step, p99`, quantile(own, 0.99), 250, { atMost: 1 }),
      row('Its p50, against Restate', quantile(own, 0.5), quantile(peer, 0.5)),
      row('Steps that started early, against all', own.filter((ms) => ms < 0).length, own.length, { atMost: 0 }),
    );
  }
  return rows;
}

/** A p99 needs the samples of all the rounds. The first round warms up. */
async function latenciesInTurns(contenders, measure) {
  const rounds = contenders.map(() => []);
  for (let round = 0; round < 3; round++)
    for (const [at, contender] of contenders.entries()) rounds[at].push(await measure(contender));
  return rounds.map(([, ...counted]) => counted.flat());
}

/** One tenant's 10,000 sleeps end within a second, while another tenant makes one run after another. */
export async function measureTimerBurst(onEnd) {
  const site = await startInstallation(onEnd);
  const [noisy, quiet] = [await deployWaitingAgent(site), await deployAgent(site)];
  const body = { workflow: 'sleeps', input: { until: Date.now() + DAY_MS } };
  await fillWithWaits(site, noisy, body, TIMERS, `now() + interval '1 day' + n * interval '1 s' / ${TIMERS}`);
  for (const tenant of [noisy, quiet]) await applyRuns(tenant, 16, 2500);
  const idle = await applyRuns(quiet, 1, 6000);

  const [{ ms }] = await site.sql(
    `SELECT date_part('epoch', min(wake_at) - now()) * 1000 - 2000 AS ms FROM runs WHERE status = 'waiting'`,
  );
  const dueAt = Date.now() + 2000;
  await site.sql(`
    WITH waits AS (UPDATE steps SET due_at = due_at - ${ms} * interval '1 ms' WHERE status = 'waiting')
    UPDATE runs SET wake_at = wake_at - ${ms} * interval '1 ms' WHERE status = 'waiting'`);
  await pause(dueAt - Date.now());

  const unfinished = `SELECT FROM runs WHERE workflow = 'sleeps' AND ended_at IS NULL LIMIT 1`;
  const burst = until(async () => (await site.sql(unfinished)).length === 0);
  const beside = await applyRuns(quiet, 1, burst);
  const seconds = (Date.now() - dueAt) / 1000;
  const [{ count }] = await site.sql(
    `SELECT count(*)::int FROM runs WHERE workflow = 'sleeps' AND status = 'completed'`,
  );
  return [
    row('Runs that completed, of 10,000 whose timers were due in one second', count, TIMERS, { atLeast: 1 }),
    row('Seconds until the last had, against that one', seconds, 1),
    row('Another tenant’s p99 in ms meanwhile, against idle', beside.p99, idle.p99, { atMost: 3 }),
  ];
}

export async function measureChildren(onEnd) {
  const [berthage, restate] = [await deployWaitingAgent(await startInstallation(onEnd)), await startRestate(onEnd)];
  const parentOf = (children) => async (contender) => ({
    ms: await timed(async () => {
      const sum = await contender.run('parent', { children });
      if (sum !== (children * (children + 1)) / 2) throw new Error(`${contender.name} added up to ${sum}`);
    }),
  });
  const [own, peer] = await inTurns([berthage, restate], parentOf(1000), 5);
  const tenfold = await parentOf(10_000)(berthage);
  return [
    row('Milliseconds for a parent with 1,000 children, against Restate', own.ms, peer.ms, { atMost: 1 }),
    row('The same with 10,000, against 1,000', tenfold.ms, own.ms, { atMost: 12 }),
  ];
}

/** The noisy key's runs take 100 ms each, two at a time, so its backlog moves all the while. */
export async function measureQuietKey(onEnd) {
  const site = await startInstallation(onEnd);
  const berthage = await deployWaitingAgent(site);
  const { agent, runsUrl, headers } = berthage;
  const runOfQuietKey = async (number) => {
    const body = { workflow: 'limited', concurrencyKey: 'quiet', input: inputOf(number) };
    const { output } = await send('POST', `${runsUrl}?wait=60`, headers, body);
    if (output !== number + 3) throw new Error(`A run answered ${output} for ${number}`);
  };
  const measure = async () => (await inTurns([berthage], () => applyLoad(runOfQuietKey, 1, 2500)))[0];
  const idle = await measure();

  const runs = times(100, () => ({ workflow: 'limited', concurrencyKey: 'noisy', input: { pauseMs: 100 } }));
  const { items } = await agent.call('submitRunBatch', { body: { runs } });
  await copyRun(site, items.at(-1).id, MANY);
  await until(async () => (await site.sql('SELECT FROM limit_checks OFFSET 100 LIMIT 1')).length === 0);
  const behind = await measure();
  return ['p50', 'p99'].map((figure) =>
    row(`A quiet key’s ${figure} in ms behind 100,000 runs of another, against idle`, behind[figure], idle[figure], {
      atMost: 3,
    }),
  );
}
