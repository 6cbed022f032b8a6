// Whatever passes a schema reaches a handler, so most of what is sent here is at the edge of what passes.
import { endpointOf, operations } from '@berthage/contracts';
import fastq from 'fastq';
import { afterAll, expect, test } from 'vitest';
import { archive, MANIFEST } from '../support/archives';
import { useInstallation } from '../support/fixtures';
import { newOrg, quickMember } from '../support/members';
import { Random } from '../support/random';
import { finished, scriptedWorkers, step } from '../support/scripted-worker';
import { times, until } from '../support/wait';
import { EdgeCases, UNSTORABLE_TEXTS } from './edge-cases';

const SEED = Number(process.env.BERTHAGE_TEST_SEED ?? 1);
const SAMPLES_PER_PLACE = 2;
const EDGE_PARAMS = ['\0', "'; --", '-1', '9999999999', 'x'.repeat(100), '__proto__'];
/** These answer when something happens. They are hung up on, and a failure of theirs shows in the server's log. */
const LONG_POLL = /worker\/(heartbeat|claim|outcomes)|[?&]wait=/;
const FRESH_TOKEN = 'run_fresh.1';

// Every address that a request names is the server's own. Disposing of it fails if it has logged an error.
const site = useInstallation({
  env: ([url]) => ({
    BERTHAGE_CI_ISSUERS: url,
    BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1',
    BERTHAGE_ROLL_UP_EVERY_MS: '500',
  }),
  worksLong: true,
});
const hangUp = new AbortController();
afterAll(() => hangUp.abort());

function sample(random, items, count) {
  return items
    .map((item) => [random.fraction(), item])
    .sort(([a], [b]) => a - b)
    .slice(0, count)
    .map(([, item]) => item);
}

/** For each place, some values that the schema accepts, and one in five times one that it refuses. */
function* casesOf(schema, known, random, encode = (value) => value) {
  for (const { place, edges, put } of new EdgeCases(schema, known).byPlace()) {
    const all = edges.map((edge) => ({ place, edge, value: encode(put(edge)) }));
    const accepted = all.filter(({ value }) => schema.safeParse(value).success);
    const always = accepted.filter(({ edge }) => UNSTORABLE_TEXTS.includes(edge) || Number.isInteger(edge));
    yield* new Set([...always, ...sample(random, accepted, SAMPLES_PER_PLACE)]);
    const refused = all.filter((one) => !accepted.includes(one));
    if (random.chance(0.2)) yield* sample(random, refused, 1).map((one) => ({ ...one, isRefused: true }));
  }
}

function* requestsOf(name, ids, known) {
  const { query, body, response } = operations[name];
  const { method, path } = endpointOf(name);
  const random = new Random(`${SEED} ${name}`);
  const asText = (fields) => Object.fromEntries(new URLSearchParams(fields));
  const hasBody = typeof body === 'object';
  const base = {
    params: ids,
    query: query && new EdgeCases(query, known).example(),
    body: hasBody ? new EdgeCases(body, known).example() : undefined,
  };

  for (const [, param] of path.matchAll(/:(\w+)/g))
    for (const edge of sample(random, EDGE_PARAMS, SAMPLES_PER_PLACE))
      yield { ...base, name, place: param, edge, params: { ...ids, [param]: edge } };
  // These would remove what the other requests need, or never end.
  if (response === 'event_stream' || (method === 'DELETE' && /:\w+$/.test(path))) return;
  for (const one of query ? casesOf(query, known, random, asText) : [])
    yield { ...base, name, ...one, query: one.value };
  for (const one of hasBody ? casesOf(body, known, random) : []) yield { ...base, name, ...one, body: one.value };
}

/** Resolves with the status, or with what is wrong with the answer. */
async function send({ name, params, query, body, isRefused }, token, freshToken = () => FRESH_TOKEN) {
  const { method, path } = endpointOf(name);
  const url = `${site.url}${path.replace(/:(\w+)/g, (_, param) => encodeURIComponent(params[param] ?? 'none'))}?${new URLSearchParams(query)}`;
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const text = JSON.stringify(body)?.replaceAll(FRESH_TOKEN, freshToken);
  const signal = LONG_POLL.test(url) && !isRefused ? hangUp.signal : undefined;
  const answering = fetch(url, { method, headers, body: text, redirect: 'manual', signal });
  if (signal) return (answering.catch(() => undefined), 0);

  const answer = await answering;
  const [{ status }, answered] = [answer, await answer.text()];
  if (status === 429 && name.startsWith('worker'))
    return send({ name, params, query, body, isRefused }, token, freshToken);
  if (status >= 500 || (isRefused && status !== 400)) return `${status} ${answered.slice(0, 200)}`;
  if (status >= 300 || answered === '') return status;
  return operations[name].response.safeParse(JSON.parse(answered)).error?.message ?? status;
}

/** Sends one operation's requests after another's, and gives the faults and the operations that were never carried out. */
async function sendAll(requestsByName, token, freshToken) {
  const [faults, neverDone] = [[], []];
  const queue = fastq.promise((request) => send(request, token, freshToken), 4);
  for (const [name, requests] of requestsByName) {
    const outcomes = await Promise.all(requests.map((request) => queue.push(request)));
    for (const [at, outcome] of outcomes.entries()) {
      const { place, edge } = requests[at];
      if (typeof outcome === 'string') faults.push(`${name} ${place} ${JSON.stringify(edge).slice(0, 60)}: ${outcome}`);
    }
    if (requests.some(({ value }) => value) && !outcomes.some((outcome) => outcome < 300)) neverDone.push(name);
  }
  return { faults, neverDone };
}

const namesOf = (isOfWorkers) =>
  Object.keys(operations).filter((name) => (operations[name].access === 'worker') === isOfWorkers);

test('no value in any parameter or field of any route gets a 500, or an answer that breaks its schema', async () => {
  const { agent, worker } = await scriptedWorkers(site);
  const runThat = async (steps, end) => {
    const runId = await agent.submit([]);
    await worker.write((await worker.take()).token, steps, end);
    return runId;
  };
  const runId = await runThat([finished(0, '1')]);
  const failed = await runThat([], { outcome: 'failed', code: 'WORKFLOW_ERROR', message: 'on purpose' });
  const held = await runThat([step(0, { kind: 'tool', policy: 'hold', status: 'held' })], { outcome: 'released' });
  await agent.call('createEnvironment', { body: { name: 'edge', hosting: 'serverless' } });
  const managed = agent.in('production');
  const bundle = archive({ ...MANIFEST, text: 'command: sleep 600' });
  const { id: artifactId } = await managed.call('uploadArtifact', { body: bundle });
  const { id: deploymentId } = await managed.call('deploy', { body: { artifactId } });
  const { projectId } = agent;
  const url = `${site.url}/healthz`;
  const { id: webhookId } = await agent.call('createWebhook', { body: { url } });
  const { id: userId } = await quickMember(site, 'default', 'viewer');
  const ids = { org: 'default', name: 'spare', stepId: '0', projectId, deploymentId, runId, webhookId, userId };
  const special = {
    // One of its requests suspends the organization.
    updateOrg: { org: await newOrg(site) },
    retryRun: { runId: failed },
    resolveStep: { runId: held },
    setEndpoint: { environment: 'edge' },
  };
  const known = {
    ...{ projectId, artifactId, deploymentId, workflow: 'echo', cron: '@yearly', size: 'micro', maxSize: 'small-1x' },
    ...{ url, issuer: site.url, claims: { repository_id: '1' }, cpuMillis: 16_000, memoryMib: 16_000 },
  };
  const requestsIn = (name) => {
    const environment = /Run|Schedule/.test(name) ? 'own' : 'production';
    const inJoin = name === 'workerJoin' && { environment: 'own', with: ['projectId', 'environment'] };
    return [name, [...requestsOf(name, { ...ids, environment, ...special[name] }, { ...known, ...inJoin })]];
  };

  const names = namesOf(false);
  const { faults, neverDone } = await sendAll(names.map(requestsIn), site.token);
  expect(faults).toEqual([]);
  // Most of the rest need a link, a password or an incident.
  expect(neverDone.length, neverDone.join()).toBeLessThan(names.length / 5);
});

test("no value in any field of the worker protocol gets a 500, or spoils what others read of the worker's runs", async () => {
  const { agent, worker } = await scriptedWorkers(site, 1, { concurrency: 1000 });
  const tokens = [];
  await agent.call('submitRunBatch', { body: { runs: times(1000, () => ({ workflow: 'echo' })) } });
  while (tokens.length < 1000)
    tokens.push(...(await worker.claim(worker.received, 1000)).attempts.map(({ token }) => token));

  // A step's fields mean different things in each of its states.
  const steps = [
    { status: 'completed', with: ['position'] },
    { kind: 'tool', policy: 'hold', status: 'running' },
    ...['signal', 'child'].map((kind) => ({ kind, name: 'echo', status: 'waiting' })),
  ];
  const requestsIn = (name) => {
    const inState = (step, at) =>
      [...requestsOf(name, {}, { token: FRESH_TOKEN, input: '1', ...step })].filter(
        ({ place }) => at === 0 || place.includes('.steps.0.'),
      );
    return [name, steps.flatMap(inState)];
  };
  const lastOnes = ['workerDescribe', 'workerDrain', 'workerLeave'];
  const names = namesOf(true).sort((a, b) => lastOnes.indexOf(a) - lastOnes.indexOf(b));
  let used = 0;
  const { faults, neverDone } = await sendAll(names.map(requestsIn), worker.client.token, () => tokens[used++ % 1000]);
  expect(faults).toEqual([]);
  expect(neverDone.length, neverDone.join()).toBeLessThan(2);

  // The client holds each answer to its schema.
  const runs = await site.client.all('listRuns', { projectId: agent.projectId });
  expect(new Set(runs.map(({ status }) => status))).toContain('completed');
  await until(
    () => site.sql('SELECT FROM usage_cursors WHERE worker_id = $1 AND done', [worker.id]),
    (rows) => rows.length > 0,
  );
  for (const name of ['getUsage', 'getWorkerSamples']) await agent.call(name);
  for (const name of ['listUsage', 'listAdvice', 'listIncidents']) await site.call(name);
});
