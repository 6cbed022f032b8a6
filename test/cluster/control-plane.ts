import { randomBytes } from 'node:crypto';
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { JsonApi } from '../../libs/runtimes/src/containers/json-api';
import { endProcess, freePort, until } from '../support/wait';
import { HOST_ADDRESS } from './guest';
import { run, spawnTied, tool } from './tools';

export const KUBERNETES_SERVICE_ADDRESS = '10.96.0.1';

/** etcd, an API server, a scheduler and a controller manager on loopback. */
export class ControlPlane {
  folder = mkdtempSync(join(tmpdir(), 'berthage-kubernetes-'));
  adminToken = randomBytes(16).toString('hex');
  children = new Map();

  file = (name) => join(this.folder, name);

  async start() {
    const [etcd, peers, port] = [await freePort(), await freePort(), await freePort()];
    const [cert, key] = [this.file('cert.pem'), this.file('key.pem')];
    this.url = `https://127.0.0.1:${port}`;
    this.etcdUrl = `http://127.0.0.1:${etcd}`;
    const names = ['127.0.0.1', HOST_ADDRESS, KUBERNETES_SERVICE_ADDRESS].map((address) => `IP:${address}`).join();
    await run('openssl', [
      ...'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext'.split(' '),
      `subjectAltName=${names}`,
      '-keyout',
      key,
      '-out',
      cert,
    ]);
    writeFileSync(this.file('tokens'), `${this.adminToken},admin,admin,system:masters\n`);
    writeFileSync(this.file('admin'), this.kubeconfig(this.adminToken));

    this.spawn('etcd', {
      'data-dir': this.file('etcd'),
      'listen-client-urls': this.etcdUrl,
      'advertise-client-urls': this.etcdUrl,
      'listen-peer-urls': `http://127.0.0.1:${peers}`,
      'unsafe-no-fsync': true,
    });
    this.apiFlags = {
      'etcd-servers': this.etcdUrl,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'secure-port': port,
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': `${KUBERNETES_SERVICE_ADDRESS}/24`,
      'tls-cert-file': cert,
      'tls-private-key-file': key,
      'token-auth-file': this.file('tokens'),
      'authorization-mode': 'RBAC',
      'service-account-issuer': this.url,
      'service-account-key-file': key,
      'service-account-signing-key-file': key,
      'kubelet-preferred-address-types': 'Hostname',
    };
    await this.startApiServer();
    const shared = { kubeconfig: this.file('admin'), 'secure-port': 0, 'leader-elect': false };
    this.spawn('kube-scheduler', shared);
    this.spawn('kube-controller-manager', { ...shared, 'root-ca-file': cert, 'node-monitor-grace-period': '10m' });
  }

  async startApiServer() {
    this.spawn('kube-apiserver', this.apiFlags);
    await until(() => {
      if (this.children.get('kube-apiserver').exitCode !== null)
        throw new Error(readFileSync(this.file('kube-apiserver.log'), 'utf8'));
      return this.kubectl('get --raw /readyz').catch(() => false);
    });
  }

  kill(name) {
    return endProcess(this.children.get(name), 'SIGKILL');
  }

  kubeconfig(token, server = this.url) {
    const authority = readFileSync(this.file('cert.pem'), 'base64');
    return stringify({
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      clusters: [{ name: 'test', cluster: { server, 'certificate-authority-data': authority } }],
      users: [{ name: 'test', user: { token } }],
    });
  }

  kubectl(args, input) {
    const env = { HOME: this.folder, KUBECONFIG: this.file('admin') };
    return run(tool('kubectl'), typeof args === 'string' ? args.split(' ') : args, {
      env,
      input: input && JSON.stringify(input),
    });
  }

  async items(what) {
    return JSON.parse(await this.kubectl(`get ${what} -o json`)).items;
  }

  /** For a loop, in which starting kubectl would cost too much. */
  async list(path) {
    const { protocol, hostname, port } = new URL(this.url);
    const [ca, headers] = [readFileSync(this.file('cert.pem')), { authorization: `Bearer ${this.adminToken}` }];
    return (await new JsonApi(() => ({ protocol, hostname, port, ca, headers })).call('GET', path)).items;
  }

  helm(args, values) {
    const env = { HOME: this.folder, KUBECONFIG: this.file('admin') };
    return run(tool('helm'), [...args.split(' '), 'deploy/helm/berthage', '--values', '-'], {
      env,
      input: JSON.stringify(values),
    });
  }

  /** Installs the chart, and returns the settings and the rights that it gives its controller, for one that runs outside. */
  async installChart(values) {
    await this.helm('install berthage --namespace system --create-namespace', {
      image: 'localhost/berthage:test',
      existingSecret: 'berthage',
      ...values,
    });
    const [{ spec }] = await this.items('deployments -n system -l app.kubernetes.io/component=controller');
    const { serviceAccountName, containers } = spec.template.spec;
    const token = await this.kubectl(`create token ${serviceAccountName} -n system --duration 2h`);
    writeFileSync(this.file('controller'), this.kubeconfig(token.trim()));
    const settings = Object.fromEntries(containers[0].env.map(({ name, value = '' }) => [name, value]));
    return { ...settings, KUBECONFIG: this.file('controller') };
  }

  async dispose() {
    await Promise.all([...this.children.keys()].map((name) => this.kill(name)));
    rmSync(this.folder, { recursive: true, force: true });
  }

  spawn(name, flags) {
    const log = openSync(this.file(`${name}.log`), 'a');
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    this.children.set(name, spawnTied(tool(name), args, ['ignore', log, log]));
  }
}

export const namespaceOf = ({ projectId }) => `berthage-${projectId.toLowerCase().replace('_', '-')}`;
