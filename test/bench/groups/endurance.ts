import { setTimeout as pause } from 'node:timers/promises';
import pg from 'pg';
import { times, until } from '../../support/wait';
import { deployAgent, residentMib, startInstallation } from '../berthage';
import { median, quantile, row } from '../figures';
import { applyLoad, applyRuns, exchange, inputOf } from '../load';

const SOAK_MINUTES = 10;
const QUICKLY_MS = 250;
const STALL_MS = 6000;

export async function measureSoak(onEnd) {
  const site = await startInstallation(onEnd);
  const berthage = await deployAgent(site);
  const minutes = [];
  while (minutes.length < SOAK_MINUTES) {
    const samples = [];
    const sampling = setInterval(() => samples.push(residentMib(site.controller.child.pid)), 1000);
    const { perSecond } = await applyRuns(berthage, 64, 60_000).finally(() => clearInterval(sampling));
    minutes.push({ perSecond, mib: median(samples) });
    console.error(
      `  minute ${minutes.length}: ${Math.round(perSecond)} runs a second, ${Math.round(median(samples))} MiB`,
    );
  }
  const [second, last] = [minutes[1], minutes.at(-1)];
  return [
    row('The server’s MiB in the tenth minute of full load, against the second', last.mib, second.mib, { atMost: 1.1 }),
    row('Runs a second in those minutes', last.perSecond, second.perSecond),
  ];
}

/** Two ways past capacity: runs come faster than the workers finish them, and faster than the database commits them. */
export async function measureOverload(onEnd) {
  const site = await startInstallation(onEnd, { env: { BERTHAGE_MAX_QUEUED_RUNS: '5000' } });
  const { runsUrl, headers } = await deployAgent(site, { slots: 4 });
  const accepted = new Map();
  const submitTo = (refusalMs) => async (number) => {
    const sent = performance.now();
    const answer = await exchange('POST', runsUrl, headers, { workflow: 'steps', input: inputOf(number) });
    if (answer.status === 202) accepted.set(JSON.parse(answer.text).id, number + 3);
    else if ([429, 503].includes(answer.status) && answer.headers['retry-after'])
      refusalMs.push(performance.now() - sent);
    else throw new Error(`${answer.status} ${answer.text}`);
  };
  const allEnd = () =>
    until(
      async () => (await pause(500), (await site.sql('SELECT FROM runs WHERE ended_at IS NULL LIMIT 1')).length === 0),
    );

  const [queueFull, stalled] = [[], []];
  for (let round = 0; round < 20 && queueFull.length < 5000; round++) await applyLoad(submitTo(queueFull), 128, 3000);
  await allEnd();
  await whileRunsAreLocked(site, () => offerEachSecond(1000, submitTo(stalled)));
  await allEnd();
  if (queueFull.length === 0 || stalled.length === 0) throw new Error('The server was never past its capacity.');

  const stored = await site.sql(`SELECT id, output FROM runs`);
  if (stored.length > accepted.size) throw new Error('A run that was refused was stored.');
  const completed = stored.filter(({ id, output }) => accepted.get(id) === Number(output)).length;
  return [
    row('p99 in ms of a refusal while the queue is full', quantile(queueFull, 0.99), QUICKLY_MS, { atMost: 1 }),
    row('p99 in ms of a refusal while the database is stalled', quantile(stalled, 0.99), QUICKLY_MS, { atMost: 1 }),
    row('Runs that completed, against those accepted', completed, accepted.size, { atLeast: 1 }),
  ];
}

/** Does not wait for answers before it sends more, as a crowd would not. Gives the answers that are still to come. */
async function offerEachSecond(count, submit) {
  const [start, answers] = [performance.now(), []];
  for (let elapsedMs = 0; elapsedMs < STALL_MS; elapsedMs = performance.now() - start) {
    answers.push(...times(Math.floor((elapsedMs * count) / 1000) - answers.length, submit));
    await pause(10);
  }
  return answers;
}

async function whileRunsAreLocked(site, offer) {
  const locker = new pg.Client(site.databaseUrl);
  await locker.connect();
  await locker.query('BEGIN; LOCK TABLE runs IN EXCLUSIVE MODE');
  await Promise.all(await offer().finally(() => locker.end()));
}
