import { onTestFinished } from './current-test';
import { newAgent } from './fixtures';
import { times, until } from './wait';

/** A step as a worker reports it. */
export const step = (index, fields) => ({
  index,
  kind: 'step',
  name: `s${index}`,
  inputHash: null,
  key: `k${index}`,
  policy: null,
  hasCheck: false,
  calledAfter: index,
  ...fields,
});

/** A completed step. `result` is JSON text. */
export const finished = (index, result, fields) =>
  step(index, { status: 'completed', position: index + 1, result, ...fields });

/** A worker with no process, through which a test speaks the worker protocol. Only its heartbeats go by themselves. */
export class ScriptedWorker {
  received = 0;
  sequence = 0;

  static async register(site, token, description) {
    const worker = Object.assign(new ScriptedWorker(), { token, client: site.clientFor(token) });
    const body = { protocol: 1, sdk: 'scripted', workflows: ['script', 'echo'] };
    const { workerId, concurrency } = await worker.client.call('workerRegister', { body });
    worker.id = workerId;
    if (description) await worker.client.call('workerDescribe', { body: description });
    // A claim makes it ready. One with a wrong count of attempts is answered at once, and takes no run.
    await worker.claim(1);
    // The heartbeats end with the test, or when the server has given the worker up.
    onTestFinished(() => void (worker.isStopped = true));
    worker.sendHeartbeats({ drain: false, concurrency, cancel: [] }).catch(() => undefined);
    return worker;
  }

  async sendHeartbeats(known) {
    while (!this.isStopped) known = await this.client.call('workerHeartbeat', { body: { memoryMib: 1, known } });
  }

  /** With an earlier `received`, it is the repeat of a claim whose answer was lost. */
  async claim(received = this.received, slots = 10) {
    const claim = await this.client.call('workerClaim', { body: { slots, received } });
    this.received = claim.received;
    return claim;
  }

  /** Waits for one attempt. */
  async take() {
    return until(async () => (await this.claim(this.received, 1)).attempts[0]);
  }

  /** Resolves with the server's notices. */
  async write(token, steps, end) {
    return (await this.client.call('workerRecord', { body: { writes: [{ token, steps, end }] } })).notices;
  }

  /** Each entry is a step's index and JSON text, or the index alone for a reset. */
  emit(token, ...entries) {
    const write = { token, sequence: ++this.sequence, entries: entries.map(([index, value]) => ({ index, value })) };
    return this.client.call('workerEmit', { body: { writes: [write] } });
  }

  /** Takes a run, and completes it with one step for each of `results`. At a notice it hands the run back, as an SDK does. */
  async play(results) {
    const { token } = await this.take();
    for (const [index, result] of results.entries()) {
      const notices = await this.write(token, [finished(index, JSON.stringify(result))]);
      if (notices.length > 0) return this.write(token, [], { outcome: 'released' });
    }
    return this.write(token, [], { outcome: 'completed' });
  }
}

/** A project for one test, with `count` scripted workers in a customer-hosted environment. */
export async function scriptedWorkers(site, count = 1, settings = {}, descriptions = []) {
  const { agent: project } = await newAgent(site, { size: null });
  await project.call('createEnvironment', { body: { name: 'own', hosting: 'customer', ...settings } });
  const body = { projectId: project.projectId, environment: 'own' };
  const join = async (at) =>
    ScriptedWorker.register(site, (await site.call('workerJoin', { body })).token, descriptions[at]);
  const workers = await Promise.all(times(count, join));
  return { agent: project.in('own'), workers, worker: workers[0] };
}

/** The same with one worker that Berthage manages. Its process only prints the token. */
export async function managedScriptedWorker(site, description) {
  const { agent } = await newAgent(site);
  const deployment = agent.deploy({ 'berthage.yaml': 'command: echo $BERTHAGE_WORKER_TOKEN; exec sleep 600' });
  const { text } = await until(async () => (await agent.call('listEnvironmentLogs')).items[0]);
  const worker = await ScriptedWorker.register(site, text, description);
  await deployment;
  return { agent, worker };
}
