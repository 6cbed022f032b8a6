import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { until } from '../support/wait';
import { standInCluster, temporaryFolder, workerSpec } from './stand-ins';

const worker = (state) => ({ name: 'worker', image: 'agent:1', state });
const RUNNING = { phase: 'Running', containerStatuses: [worker({ running: {} })] };
const waiting = (reason, message) => ({
  phase: 'Pending',
  containerStatuses: [worker({ waiting: { reason, message } })],
});
const sent = ({ requests }, ending) => requests.findLast(({ path }) => path.endsWith(ending));

/** Starts a worker, whose pod goes through these statuses. */
async function start(cluster, statuses = [RUNNING], fields = {}) {
  const started = cluster.runtime.start(workerSpec(fields));
  await Promise.race([started, until(() => sent(cluster, '/secrets'))]);
  for (const status of statuses) cluster.report(status);
  return started;
}

/** The start timeout and the end of a watch come when the test says so, however slow the machine is. */
function useFakeTimeouts() {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
}

test('a pod can be drained from its node, has the grace of an unsafe call, and asks for its scratch disk', async () => {
  const cluster = await standInCluster();
  await start(cluster, [RUNNING], { evictionGraceMs: 300_000 });
  expect(cluster.pod).toMatchObject({
    metadata: {
      ownerReferences: [{ kind: 'Namespace', name: 'berthage-prj-1', uid: 'other-uid', controller: true }],
      annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' },
    },
    spec: {
      terminationGracePeriodSeconds: 302,
      containers: [{ resources: { requests: { 'ephemeral-storage': '4Gi' } } }],
    },
  });
});

test('a pod that cannot be ended from inside is deleted, without that grace', async () => {
  const cluster = await standInCluster();
  await start(cluster, [RUNNING], { evictionGraceMs: 300_000 });
  cluster.runtime.stop('wrk_1', 0);
  const { query } = await until(() => sent(cluster, '/pods/wrk-1'));
  expect([sent(cluster, '/exec').path, query]).toEqual([
    '/k8s/clusters/c-1/api/v1/namespaces/berthage-prj-1/pods/wrk-1/exec',
    { gracePeriodSeconds: '1' },
  ]);
});

test("registries' credentials are merged and read afresh for each pod, and a bad file is not quoted", async () => {
  const pullSecretFiles = ['a', 'b'].map((name) => join(temporaryFolder(), name));
  const write = (at, auths) => writeFileSync(pullSecretFiles[at], JSON.stringify({ auths }));
  write(0, { one: { auth: 'old' } });
  writeFileSync(pullSecretFiles[1], 'hunter2');
  await expect(standInCluster({ pullSecretFiles })).rejects.toThrow(/^\S+\/b must be JSON with "auths"[^2]*$/);

  write(1, { two: { auth: 'other' } });
  const cluster = await standInCluster({ pullSecretFiles });
  write(0, { one: { auth: 'new' } });
  await start(cluster);
  const { metadata, data } = sent(cluster, '/secrets/berthage-registries').body;
  expect([cluster.pod.spec.imagePullSecrets, JSON.parse(atob(data['.dockerconfigjson']))]).toEqual([
    [{ name: metadata.name }],
    { auths: { one: { auth: 'new' }, two: { auth: 'other' } } },
  ]);
});

test("the quota has room for a RuntimeClass's overhead, for the pod and for an install", async () => {
  const overhead = { podFixed: { cpu: '250m', memory: '160Mi' } };
  const interfere = ({ path }) => path.endsWith('/runtimeclasses/kata') && [200, { overhead }];
  const cluster = await standInCluster({ runtimeClass: 'kata', interfere });
  await start(cluster);
  expect(sent(cluster, '/resourcequotas/berthage').body.spec.hard).toEqual({
    'requests.cpu': '1500m',
    'limits.memory': '1344Mi',
  });
});

test('a start outlasts a 429, a conflict on the quota, an answer that is lost and a pull that fails', async () => {
  const troubles = [
    [429, { message: 'Too many requests' }],
    [409, { message: 'Operation cannot be fulfilled on resourcequotas "berthage": the object has been modified' }],
  ];
  const cluster = await standInCluster({ interfere: ({ method }) => method === 'POST' && troubles.shift() });
  cluster.losesAnswer = true;
  const failedPull = [waiting('ErrImagePull', '503 Service Unavailable'), waiting('ImagePullBackOff', 'Back-off')];
  const started = start(cluster, failedPull);
  // The runtime has seen the failure before it hears better news.
  await until(() => cluster.runtime.containers.get('wrk_1').progress.obstacle);
  cluster.report(RUNNING);
  expect(await started).toMatchObject({ enforcement: 'kubernetes' });
  expect(sent(cluster, '/secrets').body.metadata.ownerReferences).toMatchObject([{ uid: 'pod-uid' }]);
});

test('at the start timeout, the error has what Kubernetes kept answering', async () => {
  useFakeTimeouts();
  const interfere = ({ method }) => method === 'PATCH' && [429, { message: 'Too many requests' }];
  const cluster = await standInCluster({ interfere, startTimeoutMs: 20_000 });
  const started = cluster.runtime.start(workerSpec());
  await until(() => cluster.requests.filter(({ method }) => method === 'PATCH').length > 1);
  vi.advanceTimersByTime(20_000);
  await expect(started).rejects.toThrow(/^Kubernetes kept answering 429: Too many requests \(after 20/);
});

test("a pull's cause is kept while the kubelet backs off, and a missing image fails at once", async () => {
  const cause = 'failed to resolve reference "agent:1": agent:1: not found';
  const statuses = [waiting('ErrImagePull', cause), waiting('ImagePullBackOff', 'Back-off pulling image')];
  await expect(start(await standInCluster(), statuses)).rejects.toThrow(`agent:1 could not be pulled: ${cause}`);
});

test('a worker is found by its name beside a sidecar, which does not hold up the news of its end', async () => {
  const cluster = await standInCluster();
  const sidecar = { name: 'istio-proxy', state: { running: {} }, resources: { limits: { memory: '1Gi' } } };
  const beside = (state) => ({ phase: 'Running', containerStatuses: [sidecar, worker(state)] });
  await start(cluster, [beside({ running: {} }), beside({ terminated: { exitCode: 137, reason: 'Error' } })]);
  expect(await until(() => cluster.runtime.exitOf('wrk_1'))).toMatchObject({ exitCode: 137, kernelKill: 'unknown' });
  expect(cluster.runtime.memoryOf('wrk_1').limitMib).toBe(256);
});

test('an exec plugin signs in once for many requests, and its complaint is passed on', async () => {
  const calls = join(temporaryFolder(), 'calls');
  const plugin = (script) => ({ exec: { command: 'sh', args: ['-c', script] } });
  const status = { token: 'from-plugin', expirationTimestamp: '2999-01-01T00:00:00Z' };
  const cluster = await standInCluster({ user: plugin(`echo >> ${calls}; echo '${JSON.stringify({ status })}'`) });
  await start(cluster);
  const tokens = new Set(cluster.requests.map(({ headers }) => headers.authorization));
  expect([tokens, readFileSync(calls, 'utf8')]).toEqual([new Set(['Bearer from-plugin']), '\n']);

  const user = plugin('echo "the SSO session has expired" >&2; exit 1');
  await expect(standInCluster({ user })).rejects.toThrow('signing in failed: the SSO session has expired');
});

test('a watch that has gone silent is opened anew after a minute, where it left off', async () => {
  useFakeTimeouts();
  const cluster = await standInCluster();
  vi.advanceTimersByTime(60_000);
  await until(() => cluster.watches.length === 2);
  const lists = cluster.requests.filter(({ path }) => path.endsWith('/pods')).map(({ query }) => query.resourceVersion);
  expect(lists).toEqual([undefined, '1', '1']);
});
