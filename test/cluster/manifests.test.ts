// The chart and the compose file, as their tools and an API server read them.
import { afterAll, beforeAll, expect, test } from 'vitest';
import { ControlPlane } from './control-plane';
import { run, tool } from './tools';

const plane = new ControlPlane();
beforeAll(() => plane.start());
afterAll(() => plane.dispose());

const REQUIRED = { image: 'any', existingSecret: 'any' };
const render = (values) => plane.helm('template berthage --kube-version 1.34.0', { ...REQUIRED, ...values });

test('the chart is sound, refuses a misspelt or mistyped value, and takes an empty one for the default', async () => {
  expect(await plane.helm('lint --strict --kube-version 1.34.0', REQUIRED)).toContain('0 chart(s) failed');
  await expect(render({ workers: { runtimeClass: 'sandbox' } })).rejects.toThrow(/runtimeClass.* not allowed/);
  await expect(render({ workers: { nodeSelector: { gpu: true } } })).rejects.toThrow(/gpu.*string/);
  await expect(render({ databaseCa: { secretName: 'a', configMapName: 'b' } })).rejects.toThrow('Set only one of');
  // An upgrade with --reuse-values has none of the keys that came later.
  const empty = {
    workers: { nodeSelector: null, tolerations: null, egress: null, imagePullSecrets: null },
    api: { podDisruptionBudget: null, podAnnotations: null },
    settings: { BERTHAGE_PUBLIC_URL: null },
    ...{ databaseCa: null, ingress: null, extraEnv: null, extraVolumes: null },
  };
  expect(await render(empty)).toBe(await render({}));
});

test("the chart's knobs reach the cluster", async () => {
  await plane.helm('install berthage', {
    ...REQUIRED,
    ingress: { host: 'agents.example.com', className: 'nginx', tlsSecretName: 'tls' },
    databaseCa: { configMapName: 'rds', key: 'bundle.pem' },
    extraEnv: [{ name: 'PGPASSWORD', valueFrom: { secretKeyRef: { name: 'database', key: 'password' } } }],
    extraEnvFrom: [{ configMapRef: { name: 'more' } }],
    extraVolumes: [{ name: 'more', configMap: { name: 'more' } }],
    extraVolumeMounts: [{ name: 'more', mountPath: '/more' }],
    api: { podDisruptionBudget: { minAvailable: '50%' }, nodeSelector: { pool: 'system' }, podAnnotations: { a: 'b' } },
    controller: { podDisruptionBudget: { enabled: false } },
    workers: { imagePullSecrets: [{ name: 'one' }, { name: 'two' }] },
  });
  const [api, controller] = (await plane.items('deployments')).map(({ spec }) => spec.template);
  const envOf = ({ spec }) =>
    Object.fromEntries(spec.containers[0].env.map((one) => [one.name, one.value ?? one.valueFrom]));
  const mountsOf = ({ spec }) => spec.containers[0].volumeMounts.map(({ mountPath }) => mountPath);

  expect(api).toMatchObject({
    metadata: { annotations: { a: 'b', 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes': 'tmp' } },
    spec: {
      nodeSelector: { pool: 'system' },
      containers: [{ envFrom: [{ secretRef: { name: 'any' } }, { configMapRef: { name: 'more' } }] }],
      volumes: [
        { name: 'tmp' },
        { configMap: { name: 'rds', items: [{ key: 'bundle.pem', path: 'ca.crt' }] } },
        { name: 'more' },
      ],
    },
  });
  expect(envOf(api)).toMatchObject({
    BERTHAGE_PUBLIC_URL: 'https://agents.example.com',
    PGPASSWORD: { secretKeyRef: { name: 'database' } },
  });
  expect([mountsOf(api), mountsOf(controller)]).toEqual([
    ['/tmp', '/etc/berthage/database-ca', '/more'],
    ['/tmp', '/etc/berthage/database-ca', '/etc/berthage/registries', '/more'],
  ]);
  expect(envOf(controller).BERTHAGE_KUBERNETES_PULL_SECRET_FILES).toBe(
    '/etc/berthage/registries/one.json,/etc/berthage/registries/two.json',
  );
  expect(await plane.items('poddisruptionbudgets,ingresses')).toMatchObject([
    { metadata: { name: 'berthage-api' }, spec: { minAvailable: '50%' } },
    {
      spec: {
        ingressClassName: 'nginx',
        tls: [{ hosts: ['agents.example.com'], secretName: 'tls' }],
        rules: [{ host: 'agents.example.com', http: { paths: [{ backend: { service: { name: 'berthage' } } }] } }],
      },
    },
  ]);
});

test('the compose file is valid, has no default password, and keeps the database off the network of workers', async () => {
  const config = (env) =>
    run(tool('docker-compose'), ['--env-file', '/dev/null', 'config', '--format', 'json'], { env });
  await expect(config({})).rejects.toThrow('Set POSTGRES_PASSWORD');
  const { services, networks } = JSON.parse(await config({ POSTGRES_PASSWORD: 'chosen' }));
  expect(networks.workers.name).toBe(services.server.environment.BERTHAGE_DOCKER_NETWORK);
  expect([services.postgres, services.redis].map((service) => Object.keys(service.networks))).toEqual([
    ['data'],
    ['data'],
  ]);
});
