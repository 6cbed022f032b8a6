import { expect, test } from 'vitest';
import { charges, endReasons, newAgent, useSharedInstallation } from '../support/fixtures';
import { step } from '../support/scripted-worker';
import { until } from '../support/wait';

const site = useSharedInstallation();

/** A managed worker with no SDK, so that it can end in ways that an SDK would not. A run's input says what it does. */
const byHand = (afterRegistering = '') => ({
  'worker.js': `
    const { BERTHAGE_URL, BERTHAGE_WORKER_TOKEN } = process.env;
    const headers = { authorization: 'Bearer ' + BERTHAGE_WORKER_TOKEN, 'content-type': 'application/json' };
    const post = async (route, body = {}) =>
      (await fetch(BERTHAGE_URL + '/v1/worker/' + route, { method: 'POST', headers, body: JSON.stringify(body) })).json();
    await post('register', { protocol: 1, sdk: 'by hand', workflows: ['script'] });
    ${afterRegistering}
    for (let received = 0; ; ) {
      const claim = await post('claim', { slots: 1, received });
      if (claim.drain) process.exit(0);
      received = claim.received;
      for (const { token, input, number } of claim.attempts) {
        const { steps = [], exitCodes = [] } = JSON.parse(input);
        const code = exitCodes[number - 1];
        await post('drain');
        await post('record', { writes: [{ token, steps, end: code === undefined ? { outcome: 'completed' } : undefined }] });
        process.exit(code ?? 0);
      }
    }`,
});

async function deployed() {
  const { agent } = await newAgent(site);
  expect((await agent.deploy(byHand())).status).toBe('active');
  return agent;
}

test.concurrent('a worker that drains itself after some work is replaced, and its exit is planned', async () => {
  const agent = await deployed();
  const [first] = await agent.settlesAt(1);
  expect(endReasons(await agent.run(null, { input: {} }))).toEqual(['finished']);
  const [exited] = await until(
    () => agent.workers('exited'),
    ({ length }) => length > 0,
  );
  expect(exited).toMatchObject({ id: first.id, exit: { verdict: 'planned', evidence: 'it asked to be replaced' } });
  await agent.settlesAt(1);
  expect((await site.call('listIncidents', { query: { project: agent.projectId } })).items).toEqual([]);
});

test.concurrent('the run that it keeps is charged, whatever the exit code', async () => {
  const agent = await deployed();
  const run = await agent.run(null, { input: { steps: [step(0, { status: 'running' })], exitCodes: [3, 0] } });
  expect([endReasons(run), charges(run)]).toEqual([['crashed', 'crashed', 'finished'], 2]);
});

test.concurrent('a run that it may never have received is charged only when that happens again', async () => {
  const agent = await deployed();
  const run = await agent.run(null, { input: { exitCodes: [0, 0] } });
  expect([endReasons(run), charges(run)]).toEqual([['planned', 'crashed', 'finished'], 1]);
});

test.concurrent('workers that drain themselves before any work fail their rollout', async () => {
  const { agent } = await newAgent(site);
  const { error } = await agent.deploy(byHand("await post('drain');"));
  expect(error).toMatchObject({ code: 'STARTUP_FAILED', message: expect.stringContaining('asked to be replaced') });
});
