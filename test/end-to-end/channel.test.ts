import { expect, test } from 'vitest';
import { openChannel, withLines } from '../support/channel';
import { onTestFinished } from '../support/current-test';
import { customerAgent } from '../support/customer-hosted';
import { useSharedInstallation } from '../support/fixtures';
import { finished, scriptedWorkers } from '../support/scripted-worker';
import { UnreliableProxy } from '../support/unreliable-proxy';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

test('a channel carries claims and records, which are fenced as requests are', async () => {
  const { agent, workers } = await scriptedWorkers(site, 2);
  const [own, other] = await Promise.all(workers.map(({ token }) => openChannel(site, token)));
  const runId = await agent.submit([]);
  const [{ token }] = (await own.call('claim', { slots: 1, received: 0 })).attempts;
  const writes = [{ token, steps: [finished(0, '"größe"')], end: { outcome: 'completed', output: '1' } }];

  expect((await other.call('record', { writes })).notices).toMatchObject([{ code: 'STALE_ATTEMPT' }]);
  expect((await agent.get(runId)).status).toBe('running');
  expect(await own.call('record', { writes })).toEqual({ notices: [] });
  expect(await agent.get(runId)).toMatchObject({ status: 'completed', output: 1 });
  expect((await agent.call('getStep', { runId, stepId: '0' })).result).toBe('größe');
});

test('a channel ends at anything that is large or refused, and a request then gives the answer', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([], { input: 'x'.repeat(70_000) });
  expect(await (await openChannel(site, worker.token)).call('claim', { slots: 1, received: 0 })).toBeUndefined();
  const [{ token, number }] = (await worker.claim(0)).attempts;
  expect(number).toBe(1);

  const record = (result) => `1 record ${JSON.stringify({ writes: [{ token, steps: [finished(0, result)] }] })}\n`;
  for (const text of [
    '1 leave {"reason":"drained"}\n',
    '1 record {\n',
    record('not JSON'),
    record(`"${'x'.repeat(17_000)}"`),
    Buffer.from(record('"é"'), 'latin1'),
    'x'.repeat(17_000),
    record('1').replace(token, `${runId}.9`).repeat(9),
  ])
    expect(await (await openChannel(site, worker.token)).send(text)).toBeUndefined();
  expect(await agent.steps(runId)).toEqual([]);
});

test('long payloads follow a record on lines of their own, however the bytes are cut', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const channel = await openChannel(site, worker.token);
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  const [input, result, output] = ['in "put"', 'größe\n'.repeat(50_000), 'out\\put'];

  const first = withLines(
    [{ token, steps: [{ ...finished(0, '+'), input: '+' }] }],
    ...[input, result].map((text) => JSON.stringify(text)),
  );
  for (const byte of first.subarray(0, 600)) channel.write(Buffer.of(byte));
  expect(await channel.send(first.subarray(600))).toBe('1 {"notices":[]}');
  // A message may begin in the same piece in which the lines of the last one end.
  const stale = withLines([{ token: `${runId}.9`, steps: [finished(1, '+')] }], '2');
  const last = withLines([{ token, steps: [], end: { outcome: 'completed', output: '+' } }], JSON.stringify(output));
  const answers = [await channel.send(Buffer.concat([stale, last])), await channel.send('')];
  expect(answers.toSorted()).toEqual(['1 {"notices":[]}', expect.stringContaining('STALE_ATTEMPT')]);

  expect(await agent.call('getStep', { runId, stepId: '0' })).toMatchObject({ input, result });
  expect(await agent.get(runId)).toMatchObject({ status: 'completed', output, stepCount: 1 });
});

test('a channel ends, and stores nothing, if the lines do not fit their record', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runId = await agent.submit([]);
  const [{ token }] = (await worker.claim(0)).attempts;
  const writes = [{ token, steps: [finished(0, '+'), finished(1, '+')] }];
  for (const bytes of [
    withLines(writes, '1'),
    withLines(writes, '1', '2', '3'),
    withLines(writes, '1', 'not JSON'),
    withLines(writes, '1', Buffer.from('"é"', 'latin1')),
    withLines(writes, '1', `"${'x'.repeat(2 ** 20)}"`).subarray(0, 2000),
    `1 record ${JSON.stringify({ writes })}\n`,
    '1 claim+2 {"slots":1,"received":0}\n1\n',
    // The rest never comes, so this channel ends by its silence.
    withLines(writes, '1', '2222').subarray(0, -2),
  ])
    expect(await (await openChannel(site, worker.token)).send(bytes)).toBeUndefined();
  expect(await agent.steps(runId)).toEqual([]);
});

test('a busy worker sends long results on its channel, and they are stored whole', async () => {
  const proxy = await UnreliableProxy.start(site.url);
  onTestFinished(() => proxy.close());
  const { agent, start } = await customerAgent(site);
  start({ BERTHAGE_URL: proxy.url });

  const texts = times(15, (at) => `${at} "größe" 🙂\n`.repeat(500));
  const moves = texts.map((amount, at) => ({ name: `step ${at}`, does: 'return', amount }));
  await until(async () => {
    const { id: runId, output } = await agent.run(moves);
    expect(output).toEqual(texts);
    expect((await agent.call('getStep', { runId, stepId: '14' })).result).toBe(texts[14]);
    return proxy.messagesWithLines >= 15;
  });
});

test('a channel takes only the token of a live worker, and ends with it', async () => {
  const { worker } = await scriptedWorkers(site);
  const channel = await openChannel(site, worker.token);
  // With a wrong count of attempts, a claim is answered at once.
  const claim = () => channel.call('claim', { slots: 1, received: 1 });
  expect(await claim()).toMatchObject({ received: 0 });
  await worker.client.call('workerLeave', { body: { reason: 'drained' } });
  expect(await claim()).toBeUndefined();

  const headers = { authorization: `Bearer ${site.token}` };
  expect((await fetch(`${site.url}/v1/worker/channel`, { method: 'POST', headers })).status).toBe(401);
});

test('a busy worker opens a channel, and repeats as requests what was unanswered when it was cut', async () => {
  const proxy = await UnreliableProxy.start(site.url);
  onTestFinished(() => proxy.close());
  let wasCut = false;
  proxy.dropsReply = ({ wasOnChannel, body }) => wasOnChannel && body.includes('"position"') && (wasCut = true);
  const { agent, world, start } = await customerAgent(site);
  start({ BERTHAGE_URL: proxy.url });

  const moves = times(15, (at) => ({ name: `step ${at}` }));
  await until(async () => {
    const run = await agent.run(moves);
    expect([run.status, run.attempts.length, run.stepCount]).toEqual(['completed', 1, 15]);
    expect(world.effects.filter(({ runId }) => runId === run.id)).toHaveLength(15);
    return wasCut;
  });
});
