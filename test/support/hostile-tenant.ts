import { randomBytes } from 'node:crypto';
import { Agent as Connections, request } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { archive, BRACKETS_MANIFEST, deepArchive } from './archives';
import { unreadGet } from './slow-readers';
import { times } from './wait';

const ENVIRONMENT = 'own';
const IDLE = { drain: false, concurrency: 10, cancel: [] };
const textOf = (bytes) => randomBytes(0.75 * bytes).toString('base64');
const stepAt = (index, fields) => ({
  ...{ index, kind: 'tool', name: 'call', inputHash: null, key: `k${index}`, policy: 'idempotent_retry' },
  ...{ hasCheck: false, calledAfter: 0, status: 'running', ...fields },
});

/** An organization with two projects whose workers it hosts itself. The result is all that `startHostileTenant` needs. */
export async function createHostileTenant(site) {
  const { slug: org } = await site.call('createOrg', { body: { slug: `o-${randomBytes(6).toString('hex')}` } });
  const create = async (slug) => {
    const { id: projectId } = await site.call('createProject', { org, body: { slug } });
    await site.call('createEnvironment', { projectId, body: { name: ENVIRONMENT, hosting: 'customer' } });
    const scopes = ['read', 'run', 'deploy', 'worker'];
    const { token } = await site.call('createServiceToken', { projectId, body: { name: 'hostile', scopes } });
    return { url: site.url, projectId, token };
  };
  return [await create('reading'), await create('sending')];
}

/**
 * One organization does all that it can to a test's server, over and over, and ignores every `Retry-After`. It uses two projects,
 * since in one the unread answers would keep all else waiting. `restMs` is a rest after each act, for a test that needs its
 * CPU for something else. Resolves with a function that stops it, and counts how each act was answered.
 */
export async function startHostileTenant(projects, { restMs = 0, slowReaders = 50, eventStreams = 200 } = {}) {
  const [reading, sending] = projects.map((project) => new HostileProject(project, restMs));
  await reading.startLeavingUnread(slowReaders, eventStreams);
  sending.startSending();
  return async () => Object.assign(...(await Promise.all([reading.stop(), sending.stop()])));
}

class HostileProject {
  tally = {};
  isStopped = false;
  connections = new Connections({ keepAlive: true });
  readers = new Set();
  loops = [];

  constructor({ url, projectId, token }, restMs) {
    Object.assign(this, { url, projectId, token, restMs });
    this.runsPath = `/v1/projects/${projectId}/environments/${ENVIRONMENT}/runs`;
  }

  async startLeavingUnread(slowReaders, eventStreams) {
    const worker = await this.join();
    const large = await this.take(worker, textOf(4e6));
    await this.record(worker, large.token, [], { outcome: 'completed', output: `"${textOf(4e6)}"` });
    const idle = await this.send('POST', this.runsPath, { workflow: 'any', startAt: new Date(Date.now() + 864e5) });
    this.repeat('unread answers', slowReaders, () => this.leaveUnread(`/v1/runs/${large.runId}`));
    this.repeat('idle event streams', eventStreams, () => this.leaveUnread(`/v1/runs/${idle.body.id}/events`));
  }

  startSending() {
    const upload = (bytes) => () => this.status('POST', `/v1/projects/${this.projectId}/artifacts`, bytes);
    const brackets = Buffer.from(`{"workflow":"any","input":${'['.repeat(2e6)}`);
    const input = `"${textOf(2.9e6)}"`;
    const hugeSteps = [16_000_000, 2_147_483_646].map((index) => stepAt(index));
    const asWorker = (act) => {
      let own;
      return async () => {
        const [present, before] = [await (own ??= this.join()).catch(() => undefined), own];
        const status = present === undefined ? 401 : await act(present);
        if (status === 401 && own === before) own = undefined;
        return status;
      };
    };
    const flood = (route, body) => asWorker(({ token }) => this.status('POST', `/v1/worker/${route}`, body, token));

    this.repeat('deep archives', 1, upload(deepArchive(5000)));
    this.repeat('manifests of brackets', 1, upload(archive(BRACKETS_MANIFEST)));
    this.repeat('inputs of brackets', 1, () => this.status('POST', this.runsPath, brackets));
    this.repeat('huge indexes', 1, flood('record', { writes: [{ token: 'run_any.1', steps: hugeSteps }] }));
    this.repeat(
      'large open calls',
      1,
      asWorker((own) => this.fillJournal(own, input)),
    );
    this.repeat('heartbeats', 4, flood('heartbeat', { memoryMib: 1, known: { ...IDLE, concurrency: 0 } }));
    this.repeat('unknown tokens', 4, () => this.status('GET', '/v1/me', undefined, textOf(32)));
    this.repeat('unknown worker tokens', 4, () => this.status('POST', '/v1/worker/drain', {}, textOf(32)));
  }

  async stop() {
    this.isStopped = true;
    for (const reader of this.readers) reader.close();
    this.connections.destroy();
    await Promise.all(this.loops);
    return this.tally;
  }

  repeat(name, width, act) {
    const counts = (this.tally[name] = {});
    const loop = async () => {
      while (!this.isStopped) {
        const outcome = await act().catch(() => 'no answer');
        if (this.isStopped) return;
        counts[outcome] = (counts[outcome] ?? 0) + 1;
        if (this.restMs > 0 || outcome === 'no answer') await pause(this.restMs || 100);
      }
    };
    this.loops.push(...times(width, loop));
  }

  async leaveUnread(path) {
    const reader = unreadGet(this.url + path, this.token);
    this.readers.add(reader);
    // During a fault the answer may be a short refusal, which holds nothing, so a paced reader tries again after a while.
    await Promise.race([reader.closed, ...(this.restMs > 0 ? [pause(this.restMs)] : [])]);
    reader.close();
    this.readers.delete(reader);
    return reader.isDropped ? 'dropped' : 'kept';
  }

  /** Begins up to 20 calls with a large input each, and finishes none. */
  async fillJournal(worker, input) {
    const { token } = await this.take(worker);
    if (token === undefined) return 401;
    let notice;
    for (let index = 0; index < 20 && notice === undefined; index++)
      notice = (await this.record(worker, token, [stepAt(index, { input })])).body.notices?.[0];
    await this.record(worker, token, [], { outcome: 'completed' });
    return notice?.code ?? 'no notice';
  }

  /** A worker that renews its lease until the server gives it up. */
  async join() {
    const { token } = (await this.send('POST', '/v1/worker/join', { environment: ENVIRONMENT })).body;
    if (token === undefined) throw new Error('The worker could not join.');
    await this.send('POST', '/v1/worker/register', { protocol: 1, sdk: 'hostile', workflows: ['any'] }, token);
    const heartbeats = async () => {
      for (let status; status !== 401 && !this.isStopped; await pause(500))
        status = await this.status('POST', '/v1/worker/heartbeat', { memoryMib: 1, known: IDLE }, token).catch(() => 0);
    };
    this.loops.push(heartbeats());
    return { token, received: 0 };
  }

  /** Submits a run, and claims it. */
  async take(worker, input) {
    await this.send('POST', this.runsPath, { workflow: 'any', input });
    const { body } = await this.send('POST', '/v1/worker/claim', { slots: 1, received: worker.received }, worker.token);
    worker.received = body.received ?? worker.received;
    return body.attempts?.[0] ?? {};
  }

  record(worker, token, steps, end) {
    return this.send('POST', '/v1/worker/record', { writes: [{ token, steps, end }] }, worker.token);
  }

  async status(...args) {
    return (await this.send(...args)).status;
  }

  send(method, path, body, token = this.token) {
    if (this.isStopped) return Promise.reject(new Error('The tenant has stopped.'));
    const type = path.endsWith('/artifacts') ? 'application/gzip' : 'application/json';
    const options = {
      method,
      agent: this.connections,
      headers: { authorization: `Bearer ${token}`, 'content-type': type },
    };
    return new Promise((resolve, reject) => {
      const outgoing = request(this.url + path, options, (answer) => {
        const chunks = [];
        answer.on('data', (chunk) => chunks.push(chunk)).on('error', reject);
        answer.on('end', () =>
          resolve({ status: answer.statusCode, body: JSON.parse(Buffer.concat(chunks).toString()) }),
        );
      });
      outgoing.on('error', reject).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
    });
  }
}
