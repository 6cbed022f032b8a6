import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { runInNewContext } from 'node:vm';
import { Berthage } from '@berthage/sdk/client';
import { rolldown } from 'rolldown';
import { expect, onTestFinished, test } from 'vitest';
import { useSharedAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';

const site = useSharedInstallation();
const sharedAgent = useSharedAgent(site);
const MOVES = [{ name: 'talk', emits: ['Hé', 'llo'], does: 'return', amount: 'said' }, { waitFor: 'approval' }];

async function backendOf(agent) {
  const body = { name: 'backend', scopes: ['read', 'run'], environment: 'production' };
  return { url: site.url, token: (await agent.call('createServiceToken', { body })).token };
}

test('the TypeScript client starts, follows, signals, cancels and lists runs, and makes a run token', async () => {
  const { agent, world } = await sharedAgent();
  const backend = await backendOf(agent);
  const berthage = new Berthage({ ...backend, project: agent.project, environment: 'production' });
  const run = await berthage.start('script', { world: world.url, moves: MOVES }, { tags: ['customer:3 & co'] });
  expect(JSON.stringify([berthage, run])).toBe(`[{},{"id":"${run.id}"}]`);

  const { token } = await run.createToken({ scopes: ['read', 'signal'] });
  const inPage = new Berthage({ url: site.url, token }).run(run.id);
  let text = '';
  for await (const { type, value, step } of inPage.follow()) {
    if (type === 'chunk') text += value;
    if (step?.status === 'waiting') await inPage.signal(step.name, { granted: true }, { stepId: step.id });
  }
  expect([text, await run.result()]).toEqual(['Héllo', ['said', { granted: true }]]);
  await expect(inPage.cancel()).rejects.toMatchObject({ name: 'BerthageError', code: 'FORBIDDEN', status: 403 });

  const byToken = new Berthage(backend);
  const later = await byToken.start('echo', 1, { startAt: new Date(Date.now() + 3_600_000) });
  await expect(later.result({ signal: AbortSignal.timeout(1) })).rejects.toMatchObject({ name: 'TimeoutError' });
  await later.cancel();
  await expect(later.result()).rejects.toMatchObject({ name: 'RunFailedError', code: 'CANCELLED' });
  const listed = [];
  for await (const { id } of byToken.list({ tag: 'customer:3 & co' })) listed.push(id);
  expect(listed).toEqual([run.id]);
  await expect(new Berthage({ ...backend, project: 'default/none' }).start('echo')).rejects.toThrow('default/none');
  await expect(byToken.start('echo', 1, { idempotencyKey: 'заказ' })).rejects.toThrow('idempotencyKey must be');
  expect(() => new Berthage({ url: 'localhost:4820', token: 'x' })).toThrow("the server's address");
});

test('the client works with nothing but the globals that an edge runtime has', async () => {
  const { agent, world } = await sharedAgent();
  const web = {
    fetch,
    Headers,
    crypto,
    URL,
    URLSearchParams,
    AbortController,
    AbortSignal,
    TextDecoder,
    TextDecoderStream,
  };
  const { output } = await (await rolldown({ input: 'dist/sdk/client.js' })).generate({ format: 'iife', name: 'sdk' });
  const sdk = runInNewContext(`${output[0].code}; sdk`, { ...web, setTimeout, clearTimeout });
  const run = await new sdk.Berthage(await backendOf(agent)).start('script', { world: world.url, moves: [MOVES[0]] });
  let text = '';
  for await (const { type, value } of run.follow()) if (type === 'chunk') text += value;
  expect([text, ...(await run.result())]).toEqual(['Héllo', 'said']);
});

const PYTHON_STORY = `
import datetime, json, sys
from berthage.client import Berthage, BerthageError, RunFailedError

url, token, project, given = sys.argv[1:]
berthage = Berthage(url, token, project=project)
run = berthage.start("script", json.loads(given), tags=["python"])
page = Berthage(url, run.create_token(scopes=["read", "signal"])["token"]).run(run.id)
seen = []
for event in page.follow():
    if event.type == "chunk":
        seen.append(event.value)
    if event.step and event.step["status"] == "waiting":
        page.signal("approval", {"granted": True}, step_id=event.step_id)
seen += [run.result(), list(page.follow(last_event_id=event.id))]

later = berthage.start("echo", start_at=datetime.datetime.now(datetime.timezone.utc) + datetime.timedelta(hours=1))
for act in (page.cancel, lambda: later.wait(timeout=0), lambda: (later.cancel(), later.result())):
    try:
        act()
    except (BerthageError, RunFailedError, TimeoutError) as error:
        seen.append(getattr(error, "code", "timed out"))
print(json.dumps([*seen, [one["id"] for one in berthage.list(tag="python")] == [run.id]]))
`;

/** Loses the first answer to each POST, and cuts each event stream after its first chunk. */
function unreliableWayTo(url) {
  const lostKeys = new Set();
  const closing = new AbortController();
  onTestFinished(() => closing.abort());
  const relay = async (request, response) => {
    const { host, connection, ...headers } = request.headers;
    const body = request.method === 'POST' ? Buffer.concat(await request.toArray()) : undefined;
    const answer = await fetch(url + request.url, { method: request.method, headers, body, signal: closing.signal });
    if (body && !lostKeys.has(headers['idempotency-key'])) {
      lostKeys.add(headers['idempotency-key']);
      return response.destroy();
    }
    response.writeHead(answer.status, { 'content-type': answer.headers.get('content-type') ?? '' });
    for await (const text of answer.body?.pipeThrough(new TextDecoderStream()) ?? []) {
      const [beforeCut] = /^.*?event: chunk.*?\n\n.{0,20}/s.exec(text) ?? [];
      if (beforeCut) return response.end(beforeCut);
      response.write(text);
    }
    response.end();
  };
  return loopbackServer((request, response) => relay(request, response).catch(() => response.destroy()));
}

test('the Python client does the same, although answers are lost and streams are cut', async () => {
  const { agent, world } = await sharedAgent();
  const [url, { token }] = [await unreliableWayTo(site.url), await backendOf(agent)];
  const args = [
    '-B',
    '-c',
    PYTHON_STORY,
    url,
    token,
    agent.project,
    JSON.stringify({ world: world.url, moves: MOVES }),
  ];
  const env = { PATH: process.env.PATH, PYTHONPATH: 'libs/sdk/python/src' };
  const { stdout } = await promisify(execFile)('python3', args, { env });
  const result = ['said', { granted: true }];
  expect(JSON.parse(stdout)).toEqual(['Hé', 'llo', result, [], 'FORBIDDEN', 'timed out', 'CANCELLED', true]);
  expect(world.effects).toHaveLength(1);
});

test('the TypeScript client starts one run although the answer is lost, and resumes a stream that is cut', async () => {
  const { agent, world } = await sharedAgent();
  const berthage = new Berthage({ ...(await backendOf(agent)), url: await unreliableWayTo(site.url) });
  const run = await berthage.start('script', { world: world.url, moves: MOVES.slice(0, 1) });
  const values = [];
  for await (const { type, value } of run.follow()) if (type === 'chunk') values.push(value);
  expect([values, world.effects.length]).toEqual([['Hé', 'llo'], 1]);
});

test('berthage run prints live output on standard error, as text that cannot steer the terminal', async () => {
  const { agent, world } = await sharedAgent();
  const retry = { maxAttempts: 2, delayMs: 1 };
  const moves = [
    { name: 'talk', emits: ['Hel', 'lo\ud83d', '\ude00\x1b[2J'], does: 'throwUntilTry', amount: 2, retry },
    { name: 'count', emits: [{ done: 1 }], does: 'return', amount: 'out' },
  ];
  const input = JSON.stringify({ world: world.url, moves });
  const { stdout, stderr } = await agent.cli(['run', 'script', '--env', 'production', '--input', input]);
  expect(JSON.parse(stdout)).toEqual([2, 'out']);
  expect(stderr.split('\n').filter((line) => !line.startsWith('run_'))).toEqual([
    'Hello😀\\u001b[2J',
    '[Step 0 starts again, and what it wrote above no longer counts.]',
    'Hello😀\\u001b[2J',
    '{"done":1}',
    '',
  ]);
});
