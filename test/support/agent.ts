import { cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { PYTHON_SDK_PATH } from '@berthage/contracts';
import { create } from 'tar';
import { unique } from './installation';
import { until } from './wait';

/** The scripted agent's folder, with `files` written over it. */
export function agentFolder(site, files = {}) {
  const folder = mkdtempSync(join(site.folder, 'agent-'));
  cpSync('test/support/agent', folder, { recursive: true });
  const all = { 'berthage.yaml': 'command: node worker.js\n', 'package.json': '{"type": "module"}', ...files };
  for (const [name, text] of Object.entries(all)) writeFileSync(join(folder, name), text);
  return folder;
}

const archives = new Map();

/** The scripted agent with the SDK's code, packed once for each set of `files`. */
function archiveOf(site, files) {
  const key = JSON.stringify(files);
  if (!archives.has(key)) {
    const cwd = agentFolder(site, files);
    const filter = (path) => path !== join('dist/sdk', 'types');
    cpSync('dist/sdk', join(cwd, 'node_modules/@berthage/sdk'), { recursive: true, filter });
    if (files['worker.py']) cpSync('dist/sdk-python/src', join(cwd, PYTHON_SDK_PATH), { recursive: true });
    archives.set(key, buffer(create({ cwd, gzip: true, portable: true, noMtime: true }, ['.'])));
  }
  return archives.get(key);
}

/** Other code for the agent: its steps renamed, or something run before it serves. */
export function version({ prefix = '', atStartUp = 'undefined' }) {
  return { 'version.js': `export const prefix = '${prefix}'; export const atStartUp = ${atStartUp};` };
}

/** One environment of a project of its own, and short ways to act on it. */
export class Agent {
  static async create(
    site,
    world,
    { org = 'default', slug = `p-${unique()}`, size = 'micro', quota, ...settings } = {},
  ) {
    const { id: projectId } = await site.call('createProject', { org, body: { slug } });
    const agent = new Agent({ site, world, projectId, project: `${org}/${slug}`, environment: 'production' });
    if (quota) await agent.call('setQuota', { body: quota });
    if (size) await agent.call('setEnvironmentSize', { body: { size } });
    if (Object.keys(settings).length > 0) await agent.call('updateEnvironment', { body: settings });
    return agent;
  }

  constructor(fields) {
    Object.assign(this, fields);
  }

  in(environment) {
    return new Agent({ ...this, environment });
  }

  get path() {
    return `/v1/projects/${this.projectId}/environments/${this.environment}`;
  }

  send(name, request) {
    return this.site.client.send(name, { projectId: this.projectId, environment: this.environment, ...request });
  }

  async call(name, request) {
    return (await this.send(name, request)).body;
  }

  /** The problem that the request is refused with. */
  refusal(name, request) {
    return this.call(name, request).then(
      (body) => Promise.reject(new Error(`${name} was accepted: ${JSON.stringify(body)}`)),
      (error) => error.problem ?? Promise.reject(error),
    );
  }

  cli(args, options) {
    return this.site.cli([...(typeof args === 'string' ? args.split(' ') : args), '--project', this.project], options);
  }

  async upload(files = {}) {
    return (await this.call('uploadArtifact', { body: await archiveOf(this.site, files) })).id;
  }

  /** These three resolve with the deployment once its rollout has ended, either way. */
  async deploy(files, settings) {
    return this.rollout(
      (await this.call('deploy', { body: { artifactId: await this.upload(files), ...settings } })).id,
    );
  }

  async resize(size, query) {
    return this.rollout(await this.beginResize(size, query));
  }

  rollout(deploymentId) {
    return until(
      () => this.call('getDeployment', { deploymentId }),
      ({ status }) => status !== 'rolling_out',
    );
  }

  async beginResize(size, query) {
    return (await this.call('setEnvironmentSize', { body: { size }, query })).changes[0].deploymentId;
  }

  async submit(moves, fields) {
    return (
      await this.call('submitRun', { body: { workflow: 'script', input: { world: this.world.url, moves }, ...fields } })
    ).id;
  }

  get(runId) {
    return this.call('getRun', { runId });
  }

  ended(runId) {
    return until(
      () => this.call('getRun', { runId, query: { wait: 20 } }),
      ({ endedAt }) => endedAt !== null,
    );
  }

  allEnded(runIds) {
    return Promise.all(runIds.map((runId) => this.ended(runId)));
  }

  becomes(runId, status) {
    return until(
      () => this.get(runId),
      (run) => run.status === status,
    );
  }

  async run(moves, fields) {
    return this.ended(await this.submit(moves, fields));
  }

  async retry(runId, body = {}) {
    return this.ended((await this.call('retryRun', { runId, body })).id);
  }

  steps(runId) {
    return this.site.client.all('listSteps', { runId });
  }

  /** Waits until the journal shows these statuses. */
  journalShows(runId, ...statuses) {
    return until(
      () => this.steps(runId),
      (steps) => steps.map(({ status }) => status).join() === statuses.join(),
    );
  }

  async workers(status) {
    return (await this.call('listWorkers', { query: { status, limit: 1000 } })).items;
  }

  /** Waits until exactly `count` workers are live, all of them ready. */
  settlesAt(count) {
    return until(
      () => this.workers(),
      (workers) => workers.length === count && workers.every(({ status, pid }) => status === 'ready' && pid),
    );
  }

  /** Signals the worker that made an effect, and returns its pid. */
  async signal({ workerId }, signal = 'SIGKILL') {
    const { pid } = await until(
      async () => (await this.workers()).find(({ id }) => id === workerId),
      (worker) => worker?.pid,
    );
    process.kill(pid, signal);
    return pid;
  }

  /** The most workers that were ever live at once, from their own records. */
  async mostWorkersAtOnce() {
    const all = [...(await this.workers()), ...(await this.workers('exited'))];
    const liveAt = (time) =>
      new Set(
        all
          .filter(({ createdAt, exitedAt }) => createdAt <= time && (exitedAt === null || exitedAt > time))
          .map(({ id }) => id),
      );
    return Math.max(...all.map(({ createdAt }) => liveAt(createdAt).size));
  }
}
