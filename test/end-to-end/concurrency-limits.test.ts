import { expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { scriptedWorkers, step } from '../support/scripted-worker';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

const stating = (concurrency) => ({
  features: ['waits'],
  workflows: [{ name: 'echo', concurrency }, { name: 'script' }],
});

async function limitedTo(concurrency, workerCount = 1) {
  const { agent, workers } = await scriptedWorkers(
    site,
    workerCount,
    {},
    times(workerCount, () => stating(concurrency)),
  );
  const submit = async (keys, fields) => {
    const runs = [...keys].map((key) => ({
      workflow: 'echo',
      concurrencyKey: key === '-' ? undefined : key,
      ...fields,
    }));
    return (await agent.call('submitRunBatch', { body: { runs } })).items.map(({ id }) => id);
  };
  /** Waits until every arrival and departure has been acted on, and gives the keys of the runs that are not held back. */
  const placed = async () => {
    const { id } = await agent.call('getEnvironment');
    await until(async () => (await site.sql(`SELECT FROM limit_checks WHERE environment_id = '${id}'`)).length === 0);
    const runs = (await site.client.all('listRuns', { projectId: agent.projectId })).reverse();
    return runs
      .filter(({ status, waitingFor }) => status === 'running' || waitingFor === 'worker')
      .map(({ concurrencyKey }) => concurrencyKey ?? '-')
      .join('');
  };
  return { agent, workers, worker: workers[0], submit, placed };
}

const complete = (worker, { token }) => worker.write(token, [], { outcome: 'completed' });

test('each key gets its own places, runs with no key count only toward the total, and the rest say why they wait', async () => {
  const { agent, worker, submit, placed } = await limitedTo({ perKey: 2, total: 6 });
  const ids = await submit('aaaa---bb');
  expect(await placed()).toBe('aa---b');
  expect(await agent.get(ids[2])).toMatchObject({ status: 'queued', waitingFor: 'concurrency_limit' });
  expect((await agent.call('listRuns', { query: { status: 'queued' } })).items).toHaveLength(9);
  expect((await agent.call('getBacklog')).environments.at(-1).queued).toBe(9);

  // The second b has waited for the total longer than the third a, which its key has only now let through.
  await complete(worker, await worker.take());
  expect(await placed()).toBe('a---bb');
  await agent.call('cancelRun', { runId: ids[4] });
  expect(await placed()).toBe('aa--bb');
});

test("with a total alone, one key's backlog does not delay another key", async () => {
  const { worker, submit, placed } = await limitedTo({ total: 2 });
  await submit('a'.repeat(50));
  await placed();
  await submit('b');
  // If this arrival were acted on together with the departure below, the older run would win the tie.
  expect(await placed()).toBe('aa');
  await complete(worker, await worker.take());
  expect(await placed()).toBe('ab');
});

test('a run frees its place while it waits, and then goes before younger runs of its key', async () => {
  const { agent, worker, submit, placed } = await limitedTo({ perKey: 1 });
  const [first, second] = await submit('aaa');
  const wait = step(0, { kind: 'signal', name: 'go', status: 'waiting' });
  await worker.write((await worker.take()).token, [wait], { outcome: 'waiting' });
  const attempt = await worker.take();
  expect(attempt.runId).toBe(second);

  await agent.call('signalRun', { runId: first, body: { name: 'go' } });
  expect(await placed()).toBe('a');
  expect(await agent.get(first)).toMatchObject({ status: 'queued', waitingFor: 'concurrency_limit' });
  await complete(worker, attempt);
  expect((await worker.take()).runId).toBe(first);
});

test('a cancelled run keeps its place until its worker has let go', async () => {
  const { agent, worker, submit, placed } = await limitedTo({ total: 1 });
  const [first, second] = await submit('--');
  const { token } = await worker.take();
  await agent.call('cancelRun', { runId: first });
  expect(await placed()).toBe('');
  await worker.write(token, [], { outcome: 'released' });
  expect((await worker.take()).runId).toBe(second);
});

test("time behind a limit counts toward the caller's timeout, and not toward the default one", async () => {
  const { agent, worker, submit, placed } = await limitedTo({ total: 1 });
  const [, patient] = await submit('--');
  await placed();
  const [hasty] = await submit('-', { timeoutMs: 1 });
  expect((await agent.ended(hasty)).error.code).toBe('TIMED_OUT');

  const hoursLeft = async () =>
    (
      await site.sql(
        `SELECT round(extract(epoch FROM deadline_at - now()) / 3600)::int AS hours FROM runs WHERE id = '${patient}'`,
      )
    )[0].hours;
  expect(await hoursLeft()).toBeGreaterThan(24);
  await complete(worker, await worker.take());
  await worker.take();
  expect(await hoursLeft()).toBe(24);
});

test('limits that new code states, changes or drops apply to the runs that are there already', async () => {
  const { worker, submit, placed } = await limitedTo(undefined);
  await submit('aaaabb');
  await worker.take();
  const describe = (concurrency) => worker.client.call('workerDescribe', { body: stating(concurrency) }).then(placed);
  expect(await describe({ perKey: 1 })).toBe('ab');
  expect(await describe({ perKey: 3, total: 4 })).toBe('aaab');
  expect(await describe(undefined)).toBe('aaaabb');
});

test('several workers never hold more than the limits between them', async () => {
  const { workers, submit } = await limitedTo({ perKey: 2, total: 5 }, 3);
  const keys = [...'abcabcaaaa'.repeat(6)];
  const ids = await submit(keys);
  const [open, most] = [new Set(), { ofAKey: 0, inAll: 0 }];
  let left = ids.length;
  const work = async (worker) => {
    while (left > 0) {
      const { attempts } = await worker.claim();
      for (const { runId } of attempts) open.add(runId);
      const openKeys = [...open].map((id) => keys[ids.indexOf(id)]);
      most.inAll = Math.max(most.inAll, open.size);
      most.ofAKey = Math.max(most.ofAKey, ...openKeys.map((key) => openKeys.filter((other) => other === key).length));
      for (const attempt of attempts) {
        await worker.write(attempt.token, [step(0, { status: 'running' })]);
        open.delete(attempt.runId);
        await complete(worker, attempt);
        left--;
      }
    }
  };
  // A worker that finds no more runs waits in its claim, so the first to see the end speaks for all.
  await Promise.race(workers.map(work));
  expect(most.ofAKey).toBeLessThanOrEqual(2);
  expect(most.inAll).toBeOneOf([2, 3, 4, 5]);
});

const LIMITED = {
  TypeScript: {
    'worker.js': `import { serve, workflow } from '@berthage/sdk';
      const ask = (input, ctx) => ctx.step('ask', () => fetch(input).then(() => null));
      await serve({ workflows: [workflow('ask', { concurrency: { perKey: 1 } }, ask)] });`,
  },
  Python: {
    'berthage.yaml': 'command: python3 worker.py',
    'worker.py': `from urllib.request import urlopen
from berthage import Concurrency, serve, workflow

@workflow(concurrency=Concurrency(per_key=1))
def ask(url, ctx):
    ctx.step("ask", lambda: urlopen(url).status)

serve([ask])`,
  },
};

test.each(Object.keys(LIMITED))(
  'a %s workflow states its limit, and runs behind it start no worker',
  async (language) => {
    const { agent } = await newAgent(site, { concurrency: 1, maxReplicas: 3 });
    const answers = [];
    const service = await loopbackServer((_, response) => answers.push(response));
    await agent.deploy(LIMITED[language]);
    const runs = times(3, () => ({ workflow: 'ask', input: service, concurrencyKey: 'k' }));
    const { items } = await agent.call('submitRunBatch', { body: { runs } });

    for (const [at, { id }] of items.entries()) {
      await until(() => answers.length > at);
      for (const later of items.slice(at + 1)) expect((await agent.get(later.id)).waitingFor).toBe('concurrency_limit');
      answers[at].end();
      expect((await agent.ended(id)).status).toBe('completed');
    }
    expect(await agent.mostWorkersAtOnce()).toBe(1);
  },
);
