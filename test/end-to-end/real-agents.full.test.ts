import { cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { charges, endReasons, host, newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { scriptedModel, triageScript } from '../support/scripted-model';
import { vendor } from '../support/vendor';
import { times, until } from '../support/wait';

const site = useSharedInstallation();

test('an AI SDK agent that is killed during create_incident repeats no model call, and opens one incident', async () => {
  const model = await scriptedModel(triageScript);
  const [incidents, pages] = [new Map(), []];
  const pager = await loopbackServer(async (request, response) => {
    const key = request.headers['idempotency-key'];
    incidents.set(key, incidents.get(key) ?? { number: incidents.size + 1, ...(await json(request)) });
    // The first page takes effect and is never answered.
    if (pages.push(key) > 1) response.end(JSON.stringify(incidents.get(key)));
  });

  const cwd = mkdtempSync(join(site.folder, 'ai-'));
  for (const file of ['worker.js', 'package.json']) cpSync(`examples/ai-sdk-agent/${file}`, join(cwd, file));
  writeFileSync(join(cwd, 'berthage.yaml'), 'command: node worker.js\n');
  vendor(cwd, Object.keys(JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8')).dependencies));
  const { agent } = await newAgent(site, { size: 'small-1x' });
  for (const [name, value] of Object.entries({ MODEL_URL: model.url, MODEL: 'scripted', PAGER_URL: pager }))
    await agent.call('setProjectSecret', { name, body: { value } });
  expect(await agent.cli('deploy --env production', { cwd })).toMatchObject({ code: 0 });

  const runId = await agent.submit([], { workflow: 'triage', input: { service: 'checkout' } });
  await until(() => pages.length === 1);
  await agent.signal((await agent.get(runId)).attempts[0]);
  const run = await agent.ended(runId);

  expect(run.output).toEqual({ summary: 'Opened {"number":1,"title":"Timeouts","severity":"high"}', tokens: 40 });
  expect(model.requests.map(({ messages }) => messages.length)).toEqual([2, 4, 6, 8]);
  expect(model.requests[2].messages.at(-1)).toMatchObject({
    role: 'tool',
    content: expect.stringContaining('may or may not have taken effect'),
  });
  expect([pages.length, incidents.size, endReasons(run)[0]]).toEqual([
    2,
    1,
    host.hasCgroups ? 'crashed' : 'oom_suspected',
  ]);
});

async function pythonAgent(atStartUp = '') {
  const { agent, world } = await newAgent(site);
  const cwd = mkdtempSync(join(site.folder, 'python-'));
  writeFileSync(join(cwd, 'berthage.yaml'), 'command: python3 worker.py\n');
  const source = `
import json, os, urllib.request
from berthage import serve, tool, workflow, UnknownOutcomeError
${atStartUp}

@tool
def page(name, call):
    effect = {"name": name, "gate": "go", "key": call.idempotency_key, "workerId": os.environ["BERTHAGE_WORKER_ID"]}
    return json.load(urllib.request.urlopen("${world.url}/effect", json.dumps(effect).encode()))["number"]

@workflow
def script(input, ctx):
    if input["moves"] == ["hog"]:
        return ctx.step("hog", lambda: len(bytearray(2**60)))
    try:
        return ctx.call(page, ctx.run_id)
    except UnknownOutcomeError:
        return ctx.call(page, ctx.run_id)

serve([script])`;
  writeFileSync(join(cwd, 'worker.py'), source);
  const deployment = JSON.parse((await agent.cli('deploy --env production --json', { cwd })).stdout);
  return { agent, world, deployment };
}

test('Python runs that share a killed worker each call again with their own key', async () => {
  const { agent, world } = await pythonAgent();
  const runIds = await Promise.all(times(3, () => agent.submit([])));
  await agent.signal(
    ...(
      await until(
        () => world.effects,
        ({ length }) => length === 3,
      )
    ).slice(0, 1),
  );
  await until(async () => (await agent.get(runIds[0])).attempts[0].endReason);
  world.open('go');
  expect((await agent.allEnded(runIds)).map((run) => [run.status, charges(run)])).toEqual(
    times(3, () => ['completed', 0]),
  );
  for (const runId of runIds)
    expect(world.of(runId).map(({ key }) => key)).toEqual(times(2, () => world.of(runId)[0].key));
});

test('a MemoryError counts as out of memory, in a step and at start-up', async () => {
  const { agent } = await pythonAgent();
  const run = await agent.run(['hog']);
  expect([run.error.code, endReasons(run)]).toEqual(['WORKER_OOM_KILLED', ['oom', 'oom', 'oom']]);
  expect(run.error.message).toMatch(/in hog, on Micro.*worker-size set small-1x/);

  const { deployment } = await pythonAgent('bytearray(2**60)');
  expect(deployment.error).toMatchObject({ code: 'STARTUP_OOM', message: expect.stringContaining('MemoryError') });
});
