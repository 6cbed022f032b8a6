// What needs no guest, and so is quick enough for every change. The tests play the kubelet, by writing pods' statuses.
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { newAgent, useInstallation } from '../support/fixtures';
import { setCeiling } from '../support/growth';
import { sendReport } from '../support/memory/reports';
import { ScriptedWorker } from '../support/scripted-worker';
import { ServerProcess } from '../support/server-process';
import { freePort, until } from '../support/wait';
import { firstExit } from './contract';
import { ControlPlane, namespaceOf } from './control-plane';

const WORKERS = {
  nodeSelector: { pool: 'agents' },
  tolerations: [{ key: 'agents', operator: 'Exists' }],
  runtimeClassName: 'sandbox',
};
const plane = new ControlPlane();
beforeAll(() => plane.start());
afterAll(() => plane.dispose());

let settings;
const site = useInstallation(async () => {
  await plane.kubectl('create -f -', {
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    metadata: { name: 'sandbox' },
    handler: 'sandbox',
    overhead: { podFixed: { cpu: '250m', memory: '128Mi' } },
  });
  settings = await plane.installChart({
    workers: { ...WORKERS, imagePullSecrets: [{ name: 'registry' }] },
    settings: { BERTHAGE_MAX_QUEUED_RUNS: 2_000_000 },
  });
  // In the controller's pod, the chart mounts it.
  settings.BERTHAGE_KUBERNETES_PULL_SECRET_FILES = plane.file('registry.json');
  writeFileSync(plane.file('registry.json'), JSON.stringify({ auths: { localhost: { auth: btoa('a:b') } } }));
  return { roles: ['api', 'controller'], env: { ...settings, BERTHAGE_LEASE_MS: '4000' } };
});

async function deploy(agent) {
  const { id: artifactId } = await agent.call('uploadArtifact', { body: { image: 'localhost/agent:1' } });
  return (await agent.call('deploy', { body: { artifactId } })).id;
}

async function podOf(agent) {
  const [secret] = await until(
    () => plane.items(`secrets -n ${namespaceOf(agent)} --field-selector type=Opaque`),
    ({ length }) => length > 0,
  );
  const [pod] = await plane.items(`pods -n ${namespaceOf(agent)}`);
  return { ...pod, secret };
}

const setStatus = ({ metadata }, status) =>
  plane.kubectl([
    'patch',
    'pod',
    metadata.name,
    '-n',
    metadata.namespace,
    '--subresource=status',
    '-p',
    JSON.stringify({ status }),
  ]);
const container = (state) => ({
  containerStatuses: [
    { name: 'worker', image: 'localhost/agent:1', imageID: '', ready: false, restartCount: 0, state },
  ],
});
const killed = (reason) => container({ terminated: { exitCode: 137, reason } });

async function runningPod(options) {
  const { agent } = await newAgent(site, options);
  await deploy(agent);
  const pod = await podOf(agent);
  await setStatus(pod, { phase: 'Running', ...container({ running: {} }) });
  await until(async () => (await agent.workers())[0].enforcement === 'kubernetes');
  return { agent, pod };
}

test("a worker is a restricted pod of its size, in its project's namespace", async () => {
  await site.call('createSize', {
    body: { name: 'burstable', cpuMillis: 500, memoryMib: 2048, memoryRequestMib: 1536 },
  });
  const { agent } = await newAgent(site, { size: 'burstable' });
  await agent.call('setEnvironmentSecret', { name: 'TOKEN', body: { value: 'not in the pod' } });
  await deploy(agent);
  const { secret, spec, metadata } = await podOf(agent);
  expect(spec).toMatchObject({
    ...WORKERS,
    tolerations: expect.arrayContaining(WORKERS.tolerations),
    automountServiceAccountToken: false,
    imagePullSecrets: [{ name: 'berthage-registries' }],
    terminationGracePeriodSeconds: 302,
  });
  expect(spec.containers[0].resources).toEqual({
    requests: { cpu: '500m', memory: '1536Mi', 'ephemeral-storage': '4Gi' },
    limits: { cpu: '2', memory: '2Gi' },
  });
  expect(JSON.stringify(spec)).not.toMatch(/not in the pod|bth_wk_/);
  expect([atob(secret.data.TOKEN), secret.metadata.ownerReferences[0].uid]).toEqual(['not in the pod', metadata.uid]);

  const [quota, policy] = await plane.items(`resourcequotas,networkpolicies -n ${metadata.namespace}`);
  expect(quota.spec.hard).toEqual({ 'requests.cpu': '17500m', 'limits.memory': '35072Mi' });
  expect(policy.spec).toMatchObject({ policyTypes: ['Ingress', 'Egress'] });
  expect(policy.spec.egress.at(-1).to[0].podSelector.matchLabels).toEqual(
    (await plane.items('services -n system'))[0].spec.selector,
  );
});

test.each([
  ['get secrets -A', /cannot list/],
  ['create secret generic other -n system', /may act only in namespaces that start with berthage-prj-/],
  ['run other --image localhost/agent:1 -n system', /may act only/],
  ['delete namespace system', /may act only/],
  ['create namespace berthage-prj-open', /must enforce the restricted/],
])('the controller may not %s', async (command, refusal) => {
  await expect(plane.kubectl(`${command} --kubeconfig ${settings.KUBECONFIG}`)).rejects.toThrow(refusal);
});

/** A busy worker of 256 MiB that has reported that it is nearly full. `resources` are what its kubelet says of it. */
async function podThatAsksToGrow(resources) {
  const { agent } = await newAgent(site, { maxReplicas: 1 });
  await setCeiling(agent, 'small-1x');
  // The first worker of an image tells the server that its SDK can grow. This stands in for that one.
  const { id: artifactId } = await agent.call('uploadArtifact', { body: { image: 'localhost/agent:1' } });
  await site.sql('UPDATE artifacts SET sdk_can_grow = true WHERE id = $1', [artifactId]);
  await deploy(agent);
  const pod = await podOf(agent);
  const running = (resources) => ({
    containerStatuses: [{ ...container({ running: {} }).containerStatuses[0], resources }],
  });
  await setStatus(pod, { phase: 'Running', ...running(resources) });
  const token = atob(pod.secret.data.BERTHAGE_WORKER_TOKEN);
  const worker = await ScriptedWorker.register(site, token, { features: ['memory', 'grow'], workflows: [] });
  await agent.submit([]);
  await worker.take();
  await sendReport(worker, { memoryMib: 200 });
  const growthOf = async () =>
    (await site.sql('SELECT status, refusal FROM growths WHERE worker_id = $1', [worker.id]))[0];
  const usedMib = async () => (await agent.call('getQuota')).used.memoryMib;
  return { agent, pod, running, usedMib, refused: () => until(growthOf, (growth) => growth?.refusal) };
}

test('a deferred resize keeps its reservation, and counts once the kubelet has applied it', async () => {
  const { agent, pod, running, usedMib, refused } = await podThatAsksToGrow({ limits: { memory: '256Mi' } });
  const { spec } = await until(
    () => podOf(agent),
    ({ spec }) => spec.containers[0].resources.limits.memory !== '256Mi',
  );
  expect(spec.containers[0].resources).toEqual({
    requests: { cpu: '250m', memory: '512Mi', 'ephemeral-storage': '4Gi' },
    limits: { cpu: '2', memory: '512Mi' },
  });
  await setStatus(pod, {
    conditions: [{ type: 'PodResizePending', status: 'True', reason: 'Deferred', message: 'full' }],
  });
  expect((await refused()).refusal.message).toBe('its node has no room for the size now: full');
  expect([await usedMib(), (await agent.workers())[0].size.name]).toEqual([3 * 256, 'micro']);

  await setStatus(pod, running({ limits: { memory: '512Mi' } }));
  await until(async () => (await agent.workers())[0].size.name === 'small-1x');
});

test('a resize that the cluster refuses gives its reservation back', async () => {
  // A kubelet that cannot resize reports no resources, and the API server then refuses.
  const { usedMib, refused } = await podThatAsksToGrow(undefined);
  expect(await refused()).toMatchObject({
    status: 'refused',
    refusal: { reason: 'runtime', message: expect.stringContaining('without support for resize') },
  });
  expect(await usedMib()).toBe(2 * 256);
});

const disrupted = (reason) => ({ conditions: [{ type: 'DisruptionTarget', status: 'True', reason }] });
test.each([
  ['oom', killed('OOMKilled')],
  ['oom_suspected', { phase: 'Failed', ...killed('Error') }],
  ['crashed', { phase: 'Failed', ...container({ terminated: { exitCode: 1, reason: 'Error' } }) }],
  [
    'host_pressure',
    { phase: 'Failed', reason: 'Evicted', message: 'The node was low on resource: memory.', ...killed('Error') },
  ],
  ['lost', { phase: 'Failed', ...disrupted('DeletionByPodGC') }],
])('an exit is %s, and its pod is removed', async (verdict, status) => {
  const { agent, pod } = await runningPod();
  await setStatus(pod, status);
  expect(await firstExit(agent)).toMatchObject({ verdict });
  await until(async () => !(await plane.kubectl(`get pods -n ${pod.metadata.namespace}`)).includes(pod.metadata.name));
});

test.each([
  ['Error', 2000, 'oom'],
  ['OOMKilled', 900, 'host_pressure'],
])('%s, after a report of %i MiB out of 2,048, is %s', async (reason, memoryMib, verdict) => {
  const { agent, pod } = await runningPod({ size: 'medium-1x' });
  const token = atob(pod.secret.data.BERTHAGE_WORKER_TOKEN);
  await sendReport(await ScriptedWorker.register(site, token, { features: ['memory'], workflows: [] }), { memoryMib });
  await setStatus(pod, { phase: 'Failed', ...killed(reason) });
  expect(await firstExit(agent)).toMatchObject({ verdict });
});

test.each([
  [
    'LimitRange',
    { limits: [{ type: 'Container', max: { memory: '128Mi' } }] },
    /a LimitRange of its namespace does not allow its size: maximum memory/,
  ],
  [
    'ResourceQuota',
    { hard: { pods: '0' } },
    /a ResourceQuota of its namespace has no room for it: exceeded quota: theirs/,
  ],
])("a %s's refusal reaches the deployment", async (kind, spec, words) => {
  const { agent } = await newAgent(site);
  await plane.kubectl(`create namespace ${namespaceOf(agent)}`);
  await plane.kubectl(`create -n ${namespaceOf(agent)} -f -`, {
    apiVersion: 'v1',
    kind,
    metadata: { name: 'theirs' },
    spec,
  });
  if (kind === 'ResourceQuota')
    await until(async () => (await plane.items(`quota -n ${namespaceOf(agent)}`))[0].status.used);
  expect((await agent.rollout(await deploy(agent))).error).toMatchObject({
    code: 'START_REFUSED',
    message: expect.stringMatching(words),
  });
});

test('an exit is found after the API server has been away and has forgotten the version being watched', async () => {
  const [dies, vanishes] = [await runningPod(), await runningPod()];
  site.controller.child.kill('SIGSTOP');
  await plane.kill('kube-apiserver');
  await plane.startApiServer();
  await setStatus(dies.pod, killed('OOMKilled'));
  await plane.kubectl(`delete pods --all --force -n ${vanishes.pod.metadata.namespace}`);
  // A new API server keeps no history from before its start.
  await plane.kill('kube-apiserver');
  await plane.startApiServer();
  site.controller.child.kill('SIGCONT');
  expect([(await firstExit(dies.agent)).verdict, (await firstExit(vanishes.agent)).verdict]).toEqual(['oom', 'lost']);
});

test('a second controller stands by, and takes over from one that freezes or dies, but not from one that reconnects', async () => {
  const first = site.controller;
  const holder = async () =>
    (
      await site.sql(`SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND database =
    (SELECT oid FROM pg_database WHERE datname = current_database())`)
    )[0]?.pid;
  const broken = await until(holder);
  await site.sql('SELECT pg_terminate_backend($1)', [broken]);
  await until(holder, (pid) => pid !== undefined && pid !== broken);

  const second = new ServerProcess({ ...first, port: await freePort(), dataDir: `${first.dataDir}-second` });
  site.servers.push(second);
  await second.start();
  expect([first.stdout, second.stdout].map((lines) => lines.includes('Standing by'))).toEqual([false, true]);
  const before = await runningPod();

  first.child.kill('SIGSTOP');
  const during = await runningPod();
  first.child.kill('SIGCONT');
  await until(() => first.child.exitCode === 1);
  expect(first.log).toContain('Another controller took over');

  await first.start();
  expect(first.stdout).toContain('Standing by');
  await second.kill();
  for (const { agent, pod } of [before, during]) {
    await setStatus(pod, killed('OOMKilled'));
    expect(await firstExit(agent)).toMatchObject({ verdict: 'oom' });
  }
});

test('a pod that no node fits fails the deployment in the words of the scheduler, and deleted projects lose their namespaces', async () => {
  const { agent } = await newAgent(site);
  await site.controller.stop();
  site.controller.env.BERTHAGE_START_TIMEOUT_MS = '5000';
  const labels = (await plane.items('namespaces -l berthage.project'))[0].metadata.labels;
  await plane.kubectl('create -f -', {
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name: 'berthage-prj-gone', labels: { ...labels, 'berthage.project': 'prj_gone' } },
  });
  await site.controller.start();
  // A busy scheduler may not have spoken by the first deadline.
  await until(async () =>
    (await agent.rollout(await deploy(agent))).error.message.includes('because no node fits it: no nodes available'),
  );
  await until(async () => !/berthage-prj-gone +Active/.test(await plane.kubectl('get namespaces')));
  expect(await plane.kubectl(`get namespace ${namespaceOf(agent)}`)).toContain('Active');
});

test('the chart asks for what an estimate sets aside for it', async () => {
  const nodeTypes = [{ name: 'any', cpuMillis: 8000, memoryMib: 8192 }];
  const { pods } = await site.call('estimateCapacity', { body: { nodeTypes, workers: [{ size: 'micro', count: 1 }] } });
  expect(
    (await plane.items('deployments -n system')).map(({ spec }) => [
      spec.replicas,
      spec.template.spec.containers[0].resources.requests,
    ]),
  ).toEqual(
    pods
      .filter(({ kind }) => kind === 'control_plane')
      .map(({ count, request }) => [count, { cpu: `${request.cpuMillis}m`, memory: `${request.memoryMib}Mi` }]),
  );
});
