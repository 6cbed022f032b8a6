import { describe, expect, test } from 'vitest';
import { openStream, readStream, told } from '../support/event-stream';
import { http, useSharedInstallation } from '../support/fixtures';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';
import { times } from '../support/wait';

const site = useSharedInstallation();
const running = (index, fields) => step(index, { status: 'running', ...fields });

async function runOnWorker() {
  const { agent, worker } = await scriptedWorkers(site);
  await agent.submit([]);
  return { agent, worker, ...(await worker.take()) };
}

test('a follower gets chunks between their step’s start and end, a late one too, and can resume at any event', async () => {
  const { worker, token, runId } = await runOnWorker();
  const live = await openStream(site, runId);
  expect(live.response.headers.get('x-accel-buffering')).toBe('no');
  await worker.write(token, [running(0), running(1, { calledAfter: 0 })]);
  await worker.emit(token, [0, '"a"'], [1, '{\r\n"n": 12345678901234567890}']);
  const soFar = await live.shows('chunk 0 "a"');
  const resumed = await openStream(site, runId, { lastEventId: soFar.at(-1).id });
  await worker.emit(token, [0], [0, '"b\\n\\nevent: run"']);
  await resumed.shows('reset 0');
  await worker.write(token, [finished(0, '1')]);
  for (const stream of [live, resumed]) await stream.shows('step 0 completed');
  await worker.emit(token, [1, '"c"']);
  await worker.write(token, [], { outcome: 'completed' });

  const chunks = ['chunk 0 "a"', 'chunk 1 {"n":12345678901234567000}', 'reset 0', 'chunk 0 "b\\n\\nevent: run"'];
  const withoutRun = (events) => events.map(told).filter((event) => !event.startsWith('run'));
  const rest = [...chunks.slice(2), 'step 0 completed'];
  const first = ['step 0 running', 'step 1 running', ...chunks.slice(0, 2)];
  expect(withoutRun(await live.ended).slice(0, 7)).toEqual([...first, ...rest]);
  expect(withoutRun(await resumed.ended).slice(0, 3)).toEqual(rest);

  const late = await readStream(site, runId);
  expect(late.map(told)).toEqual(['step 1 abandoned', ...chunks, 'step 0 completed', 'chunk 1 "c"', 'run completed']);
  expect(late[2].json).toBe('{"stepId":"1","value":{"n": 12345678901234567890}}');
  for (const [at, { id }] of late.entries())
    expect(await readStream(site, runId, { lastEventId: id })).toEqual(late.slice(at + 1));
  expect((await openStream(site, runId, { lastEventId: late.at(-1).id })).response.status).toBe(204);
  const withoutSteps = await readStream(site, runId, { query: '?steps=false' });
  expect(withoutSteps.map(told)).toEqual([...chunks, 'chunk 1 "c"', 'run completed']);

  for (const id of ['7', 'x', '1-99999999999-0-0']) {
    const { body } = await http(site).get(`/v1/runs/${runId}/events`).set('last-event-id', id).expect(400);
    expect(body.errors).toMatchObject([{ field: 'Last-Event-ID' }]);
  }
});

test('a repeated write, and one of a past attempt, add nothing, and the journal says which steps have emitted', async () => {
  const { worker, token, runId } = await runOnWorker();
  await worker.write(token, [running(0), running(1)]);
  const body = { writes: [{ token, sequence: 0, entries: [{ index: 0, value: '"once"' }] }] };
  await Promise.all(times(3, () => worker.client.call('workerEmit', { body })));
  await expect(worker.emit(token, [0, '{"cut'])).rejects.toThrow('is not JSON text');
  await worker.write(token, [], { outcome: 'released' });
  const next = await worker.take();
  await worker.emit(token, [1, '"stale"']);
  const { unsettled } = await worker.client.call('workerJournal', { body: { token: next.token, after: 0 } });
  expect(unsettled.filter(({ hasEmitted }) => hasEmitted).map(({ index }) => index)).toEqual([0]);
  await worker.write(next.token, [], { outcome: 'completed' });
  expect((await readStream(site, runId, { query: '?steps=false' })).map(told)).toEqual([
    'chunk 0 "once"',
    'run completed',
  ]);
});

test('large chunks, many steps and stored steps with huge indexes come whole and once', async () => {
  const { worker, token, runId } = await runOnWorker();
  const live = await openStream(site, runId);
  const values = ['x' + '😀é'.repeat(40_000), ...times(3000, String)];
  await worker.write(token, [...times(450, (at) => finished(at, '1')), ...times(450, (at) => running(450 + at))]);
  await worker.emit(token, ...values.map((value) => [450, JSON.stringify(value)]));
  await site.sql('UPDATE steps SET index = $2 WHERE run_id = $1 AND index = 0', [runId, 16_000_000]);
  await site.sql('UPDATE steps SET index = $2 WHERE run_id = $1 AND index = 899', [runId, 2_147_483_646]);
  await worker.write(token, [], { outcome: 'completed' });

  const late = await readStream(site, runId);
  for (const events of [await live.ended, late])
    expect(events.filter(({ type }) => type === 'chunk').map(({ data }) => data.value)).toEqual(values);
  const stepIds = late.filter(({ type }) => type === 'step').map(({ data }) => data.id);
  expect(stepIds).toEqual(['16000000', ...times(898, (at) => String(at + 1)), '2147483646']);
  const afterLarge = late.findIndex(({ type }) => type === 'chunk');
  const resumed = await readStream(site, runId, { lastEventId: late[afterLarge].id, query: '?steps=false' });
  expect(resumed.slice(0, -1).map(({ data }) => data.value)).toEqual(values.slice(1));
});

describe('a run token', () => {
  const fromPage = (request) => request.set('origin', 'https://app.example').set('sec-fetch-site', 'cross-site');

  test('works from any origin for its own run, where a key does not, and ends with its maker', async () => {
    const { agent, runId } = await runOnWorker();
    const maker = await agent.call('createServiceToken', { body: { name: 'backend', scopes: ['run'] } });
    const body = { scopes: ['read', 'signal'] };
    const { token, expiresAt } = await site.clientFor(maker.token).call('createRunToken', { runId, body });
    expect(Date.parse(expiresAt) - Date.now()).toBeLessThanOrEqual(3_600_000);
    expect(await site.sql('SELECT FROM run_tokens t WHERE strpos(t::text, $1) > 0', [token])).toEqual([]);

    const path = `/v1/runs/${runId}`;
    const preflight = await fromPage(http(site).options(`${path}/signals`)).expect(204);
    expect(preflight.headers['access-control-allow-headers']).toContain('authorization');
    expect(preflight.headers).not.toHaveProperty('access-control-allow-credentials');
    await fromPage(http(site).options(`${path}/cancel`)).expect(404);
    const signal = (as) => fromPage(http(site, as).post(`${path}/signals`).set('idempotency-key', '1'));
    await signal(token).send({ name: 'go' }).expect(202).expect('access-control-allow-origin', '*');
    await signal(maker.token).send({ name: 'go' }).expect(403);
    await http(site, maker.token).post(`${path}/signals`).set('idempotency-key', '1').send({ name: 'own' }).expect(202);
    expect((await fromPage(http(site).get(path))).headers).not.toHaveProperty('access-control-allow-origin');

    const asEventSource = (given) => fetch(`${site.url}${path}/events?token=${given}`);
    expect((await asEventSource(maker.token)).status).toBe(401);
    const stream = await asEventSource(token);
    expect(stream.headers.get('access-control-allow-origin')).toBe('*');
    await agent.call('revokeServiceToken', { tokenId: maker.id });
    expect(await stream.text()).toContain('event: run');
    await http(site, token).get(path).expect(401).expect('access-control-allow-origin', '*');
  });

  test('has no more rights than its maker, and a life of at most a day', async () => {
    const { agent, runId } = await runOnWorker();
    const reader = await agent.call('createServiceToken', { body: { name: 'reader', scopes: ['read'] } });
    const create = (as, body) => http(site, as).post(`/v1/runs/${runId}/tokens`).send(body);
    await create(reader.token, { scopes: ['signal'] }).expect(403);
    for (const hours of [-1, 25])
      await create(site.token, { expiresAt: new Date(Date.now() + hours * 3_600_000) }).expect(400);

    const { id, token } = (await create(reader.token, {}).expect(201)).body;
    await create(token, {}).expect(403);
    await http(site, token).post(`/v1/runs/${runId}/signals`).send({ name: 'go' }).expect(403);
    await http(site, token)
      .get(`/v1/runs/${await agent.submit([])}`)
      .expect(404);
    await site.sql(`UPDATE run_tokens SET expires_at = now() + interval '500 ms' WHERE id = $1`, [id]);
    await readStream({ url: site.url, token }, runId);
    await http(site, token).get(`/v1/runs/${runId}`).expect(401);
  });
});
