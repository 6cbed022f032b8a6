import { get } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { times, until } from '../../support/wait';
import { cpuSeconds, deployAgent, residentMib, startInstallation } from '../berthage';
import { median, quantile, row } from '../figures';
import { applyRuns, send } from '../load';

const STREAMING_RUNS = 200;
const IDLE_FOLLOWERS = 5000;
const WARM_UP_FOLLOWERS = 200;
const EVERY_MS = 20;
/** It takes in one keep-alive of each stream. */
const IDLE_MS = 15_000;
const nowMs = () => performance.timeOrigin + performance.now();

/** Resolves once the stream is open. `onChunk` gets each chunk's number, and how long ago it was emitted. */
function follow(url, headers, runId, onChunk) {
  return new Promise((resolve, reject) => {
    get(`${url}/v1/runs/${runId}/events`, { headers, agent: false }, (response) => {
      if (response.statusCode !== 200) return reject(new Error(`A stream was answered with ${response.statusCode}`));
      let unread = '';
      response.setEncoding('utf8').on('data', (text) => {
        const events = (unread + text).split('\n\n');
        unread = events.pop();
        for (const event of events) {
          const [, number, emittedAt] = /"value":\[(\d+),([\d.]+)\]/.exec(event) ?? [];
          if (number !== undefined) onChunk(Number(number), nowMs() - Number(emittedAt));
        }
      });
      response.on('error', () => undefined);
      resolve({ ended: new Promise((done) => response.on('close', done)), close: () => response.destroy() });
    }).on('error', reject);
  });
}

/** Workers and submissions go to one process, and the followers to another. */
export async function measureLiveOutput(onEnd) {
  const site = await startInstallation(onEnd, {
    roles: ['all', 'api'],
    workerApiUrl: ([first]) => first,
    env: { BERTHAGE_MAX_EVENT_STREAMS: String(IDLE_FOLLOWERS) },
  });
  const [talker, other] = await Promise.all([deployAgent(site, { slots: 256, size: 'small-2x' }), deployAgent(site)]);
  const { url } = site.apis[1];
  const submitAll = async (count, run) => {
    const body = { runs: times(count, () => run) };
    return (await send('POST', `${site.url}${talker.agent.path}/run-batches`, talker.headers, body)).items;
  };

  async function stream(runs, seconds) {
    const count = (1000 * seconds) / EVERY_MS;
    const [delays, next] = [[], times(runs, () => 0)];
    // The runs start a second later, so that each has its follower by then.
    const startAt = new Date(Date.now() + 1000).toISOString();
    const started = await submitAll(runs, { workflow: 'streams', input: { count, everyMs: EVERY_MS }, startAt });
    let outOfOrder = 0;
    const onChunkOf = (at) => (number, delayMs) => {
      if (number === next[at]) next[at]++;
      else outOfOrder++;
      delays.push(delayMs);
    };
    const followers = await Promise.all(started.map(({ id }, at) => follow(url, talker.headers, id, onChunkOf(at))));
    await until(() => next.every((number) => number > 0));
    const ended = Promise.all(followers.map((follower) => follower.ended));
    const wrong = () => outOfOrder + next.reduce((missing, number) => missing + count - number, 0);
    return { outcome: ended.then(() => ({ delays, wrong: wrong() })) };
  }

  const p99OfOthers = async () => {
    const rounds = [];
    for (let round = 0; round < 3; round++) rounds.push((await applyRuns(other, 1, 2000)).p99);
    return median(rounds);
  };
  await applyRuns(other, 4, 5000);
  const firstIdleP99 = await p99OfOthers();
  const warmUp = await stream(STREAMING_RUNS, 3);
  await warmUp.outcome;
  const light = await (await stream(5, 4)).outcome;
  // Anything else that goes on makes the idle figure worse, and so the target easier. The better of two is taken.
  const idleP99 = Math.min(firstIdleP99, await p99OfOthers());
  const { outcome } = await stream(STREAMING_RUNS, 8);
  const busyP99 = await p99OfOthers();
  const heavy = await outcome;

  const tomorrow = { workflow: 'steps', startAt: new Date(Date.now() + 86_400_000).toISOString() };
  const waiting = [];
  while (waiting.length < IDLE_FOLLOWERS) waiting.push(...(await submitAll(1000, tomorrow)));
  // A fresh process has no freed memory in which the followers could hide.
  await site.apis[1].stop();
  await site.apis[1].start();
  const { pid } = site.apis[1].child;
  // The first requests compile code and grow the young heap, whatever they ask for.
  for (const { id } of waiting.slice(0, WARM_UP_FOLLOWERS))
    (await follow(url, talker.headers, id, () => undefined)).close();
  const withNone = await percentOfCore(site, pid, 4000);
  const mibBefore = residentMib(pid);
  const followers = [];
  onEnd(() => followers.forEach(({ close }) => close()));
  await Promise.all(
    times(10, async () => {
      while (waiting.length > 0) followers.push(await follow(url, talker.headers, waiting.pop().id, () => undefined));
    }),
  );
  await pause(2000);
  const withAll = await percentOfCore(site, pid, IDLE_MS);
  const idlePercent = withAll.api + Math.max(0, withAll.postgres - withNone.postgres);

  const atMost = { atMost: 1 };
  return [
    row('From emit to a follower through another api process, p50 in ms', quantile(light.delays, 0.5), 30, atMost),
    row('The same, p99', quantile(light.delays, 0.99), 150, atMost),
    row('Chunks lost, repeated or out of order, of 200 runs that emit 50 a second', heavy.wrong, 1, { atMost: 0 }),
    row('Their p50 in ms from emit to follower', quantile(heavy.delays, 0.5), 30),
    row('Their p99', quantile(heavy.delays, 0.99), 150),
    row('Other runs’ p99 in ms meanwhile, against idle', busyP99, idleP99, { atMost: 3 }),
    row(
      'Percent of a core for 5,000 idle followers: their whole api process, and the rise in PostgreSQL',
      idlePercent,
      5,
      atMost,
    ),
    row('MiB that they add to their api process', residentMib(pid) - mibBefore, 100, atMost),
  ];
}

/** What the api process, and all of PostgreSQL's connections together, use over a time. */
async function percentOfCore(site, apiPid, ms) {
  const look = async () => {
    const backends = await site.sql(
      'SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()',
    );
    return new Map([apiPid, ...backends.map(({ pid }) => pid)].map((pid) => [pid, cpuSeconds(pid)]));
  };
  const before = await look();
  await pause(ms);
  const [api, ...backends] = [...(await look())].map(([pid, used]) => (100_000 * (used - (before.get(pid) ?? 0))) / ms);
  return { api, postgres: backends.reduce((sum, percent) => sum + percent, 0) };
}
