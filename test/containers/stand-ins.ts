// Engines that answer as a real one does when it is busy or has an add-on, which test/cluster cannot bring about at will.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { ContainerRuntime, loadKubernetesEngine } from '@berthage/runtimes';
import { onTestFinished } from '../support/current-test';
import { loopbackServer } from '../support/loopback-server';

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'berthage-engine-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** `answer` returns a status, a body and headers, or nothing if it has taken the response over. */
export async function standIn(answer) {
  const requests = [];
  const url = await loopbackServer(async (request, response) => {
    const { pathname: path, searchParams } = new URL(request.url, 'http://engine');
    const body = JSON.parse((await text(request).catch(() => '')) || 'null');
    const seen = {
      method: request.method,
      path,
      query: Object.fromEntries(searchParams),
      headers: request.headers,
      body,
    };
    requests.push(seen);
    const [status, json, headers] = answer(seen, response) ?? [];
    if (status) response.writeHead(status, headers).end(JSON.stringify(json));
  });
  return { url, requests };
}

export async function runtimeOn(engine, startTimeoutMs = 400_000) {
  const runtime = new ContainerRuntime(engine, {
    bundlesDir: temporaryFolder(),
    workerImage: 'node',
    startTimeoutMs,
    scratchMib: 4096,
    warn: () => undefined,
  });
  onTestFinished(() => runtime.close({ removeWorkers: false }));
  await runtime.adopt();
  return runtime;
}

export const workerSpec = (fields) => ({
  id: 'wrk_1',
  projectId: 'prj_1',
  image: 'agent:1',
  size: { cpuMillis: 250, memoryMib: 256, memoryRequestMib: 256 },
  projectLimit: { cpuMillis: 1000, memoryMib: 1024 },
  env: {},
  signal: new AbortController().signal,
  ...fields,
});

/** A cluster behind a path, as Rancher's is. `interfere` may answer a request first, and `report` plays the kubelet. */
export async function standInCluster({
  interfere = () => undefined,
  user = { token: 'a' },
  startTimeoutMs,
  ...options
} = {}) {
  const cluster = { pod: undefined, watches: [] };
  const send = (type) => cluster.watches.at(-1).write(`${JSON.stringify({ type, object: cluster.pod })}\n`);
  cluster.report = (status) => send('MODIFIED', (cluster.pod.status = status));

  const { url, requests } = await standIn((request, response) => {
    const { method, query, body } = request;
    const [, path] = /^\/k8s\/clusters\/c-1(.*)/.exec(request.path) ?? [];
    if (path === undefined) return [404, { message: 'no such cluster' }];
    const instead = interfere({ ...request, path }, cluster);
    if (instead) return instead;
    if (path === '/version') return [200, { gitVersion: 'v1.34.0' }];
    if (query.watch) {
      cluster.watches.push(response);
      return response.flushHeaders();
    }
    if (path.endsWith('/pods') && method === 'GET')
      return [200, { items: cluster.pod ? [cluster.pod] : [], metadata: { resourceVersion: '1' } }];
    if (path.endsWith('/pods')) {
      if (cluster.pod) return [409, { message: 'pods "wrk-1" already exists' }];
      const metadata = { ...body.metadata, uid: 'pod-uid', namespace: 'berthage-prj-1', resourceVersion: '2' };
      send('ADDED', (cluster.pod = { ...body, metadata }));
      return cluster.losesAnswer ? void response.destroy() : [201, cluster.pod];
    }
    return [200, { metadata: { uid: 'other-uid' } }];
  });

  const kubeconfig = join(temporaryFolder(), 'config');
  const config = {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
    clusters: [{ name: 'test', cluster: { server: `${url}/k8s/clusters/c-1` } }],
    users: [{ name: 'test', user }],
  };
  writeFileSync(kubeconfig, JSON.stringify(config));
  const defaults = { namespacePrefix: 'berthage', nodeSelector: {}, tolerations: [], egress: [], pullSecretFiles: [] };
  const engine = await (
    await loadKubernetesEngine()
  ).connect({ ...defaults, kubeconfig, installationId: 'test', scratchMib: 4096, ...options }, () => undefined);
  return Object.assign(cluster, { requests, runtime: await runtimeOn(engine, startTimeoutMs) });
}
