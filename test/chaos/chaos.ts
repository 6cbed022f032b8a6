import { setTimeout as pause } from 'node:timers/promises';
import { Agent } from '../support/agent';
import { Installation } from '../support/installation';
import { OutsideWorld } from '../support/outside-world';
import { Random } from '../support/random';
import { startRedis } from '../support/services/services';
import { TcpProxy } from '../support/tcp-proxy';
import { UnreliableProxy } from '../support/unreliable-proxy';
import { times, until } from '../support/wait';
import { violationsOfFence, violationsOfQuota, violationsOfRun } from './check';
import { delayOf, MAX_DELAY_MS } from './check-delay';
import { faultsFor, LEASE_MS } from './faults';
import { startHostileNeighbour } from './hostile-neighbour';
import { MovableDatabase, networkFaultsFor } from './network-faults';
import { WAITING_AGENT, WaitingLoad } from './waiting-load';

/**
 * Each death of a worker leaves several suspects whose unsafe calls need a side worker each. With fewer places than this, they
 * come faster than they can be served, and a run's delay would measure the length of the storm.
 */
const SETTINGS = { minReplicas: 2, maxReplicas: 7, concurrency: 15, drainGraceMs: 500 };
/** Exactly what those places take at `small-1x`. */
const QUOTA = { cpuMillis: 4000, memoryMib: 4096 };
const POLICIES = [undefined, undefined, 'idempotent_retry', 'default', 'hold'];
const CLIENTS = 30;
/** Runs arrive with the faults, and both pause while this many are queued. Otherwise a slow machine would fall ever further behind. */
const MAX_QUEUED = 60;
/** One run in this many holds enough to make a worker of the smallest size grow. It fits, so a growth that a fault stops costs no kill. */
const HEAVY_EVERY = 25;
const HEAVY_STEP = { name: 'heavy', does: 'allocate', amount: 215, catches: true };
const UNFINISHED = `
  SELECT FROM runs WHERE ended_at IS NULL UNION ALL SELECT FROM schedules WHERE next_at < now() + interval '1 hour'`;

/**
 * Drives runs through two api processes and a controller while faults strike, heals, and checks what came of each. The short
 * form shares its machine with other tests, so it leaves out the slow network faults and the limit on a run's delay.
 */
export async function runChaos({ seed, runs, faults, isShort = false, report = () => undefined }) {
  const [postgres, redis, world] = [await MovableDatabase.start(), await startRedis(), await OutsideWorld.start()];
  const redisAddress = await TcpProxy.start(redis.url);
  const proxies = [];
  const workerApiUrl = async (urls) => {
    for (const url of urls) proxies.push(await UnreliableProxy.start(url));
    return proxies.map(({ url }) => url).join(',');
  };
  let site;
  try {
    const env = {
      BERTHAGE_LEASE_MS: String(LEASE_MS),
      // The same share of the lease as by default.
      BERTHAGE_DATABASE_SILENCE_MS: String(LEASE_MS / 5),
      BERTHAGE_PLACE_WAIT_MS: '1000',
      BERTHAGE_SHRINK_AFTER_MS: '1000',
      BERTHAGE_HEAVY_WORK_PERCENT: '10',
    };
    const services = isShort ? { postgres: postgres.primary, redis } : { postgres, redis: redisAddress };
    site = await Installation.start({ roles: ['api', 'api', 'controller'], ...services, workerApiUrl, env });
    const agent = await Agent.create(site, world, { ...SETTINGS, quota: QUOTA });
    await agent.call('setEscalation', { body: { maxSize: 'small-2x' } });
    await agent.deploy(WAITING_AGENT);
    const parts = { site, agent, world, postgres, redis, redisAddress, proxies };
    return await new Storm({ ...parts, seed, runs, faults, isShort, report }).play();
  } finally {
    for (const closable of [world, redisAddress, ...proxies]) closable.close();
    await Promise.resolve(site?.dispose()).finally(() => Promise.all([postgres.dispose(), redis.dispose()]));
  }
}

class Storm {
  accepted = [];
  violations = [];
  struck = {};
  outages = [];
  faultCount = 0;
  lateCopies = 0;
  isOver = false;
  queued = [];
  waiting = new WaitingLoad(this);

  constructor(fields) {
    Object.assign(this, fields);
  }

  async play() {
    const stopHostileNeighbour = this.isShort ? undefined : await startHostileNeighbour(this.site);
    const { toWorkers, toServers } = faultsFor({ ...this, random: new Random(this.seed) });
    if (!this.isShort) Object.assign(toServers, networkFaultsFor({ ...this, random: new Random(this.seed + 5) }));
    const background = [this.resolveHeldCalls(), this.sendLateCopies(), this.watchQueue()];
    await Promise.all([
      this.submitRuns(),
      this.waiting.play(),
      this.strike(toWorkers, new Random(this.seed + 1)),
      this.strike(toServers, new Random(this.seed + 2), this.outages),
    ]);
    this.calmAt = Date.now();
    if (stopHostileNeighbour)
      this.report(`The hostile tenant's answers: ${JSON.stringify(await stopHostileNeighbour())}`);

    this.report('Healing');
    const unfinished = async () => (await this.site.sql(UNFINISHED)).length;
    // The wait starts afresh while runs keep ending. What is left once they stop is reported as stuck.
    for (let left = Infinity; left > 0;) {
      left = await until(unfinished, (now) => now < left).catch(() => 0);
      this.report(`${left} left`);
    }
    this.isOver = true;
    await Promise.all(background);
    return this.judge();
  }

  /** Goes through each kind of fault in a shuffled order, again and again, for as long as runs are coming in. */
  async strike(faults, random, spans = []) {
    const names = Object.keys(faults);
    const isDone = () =>
      this.faultCount >= this.faults && this.accepted.length >= this.runs && names.every((name) => this.struck[name]);
    while (!isDone()) {
      for (const [, name] of names.map((one) => [random.fraction(), one]).sort()) {
        await until(() => this.queued.length < MAX_QUEUED).catch(() =>
          this.violations.push('late: the queue stayed full'),
        );
        const from = Date.now();
        if (isDone() || (await faults[name]()) === false) continue;
        spans.push({ from, to: Date.now() });
        this.struck[name] = (this.struck[name] ?? 0) + 1;
        this.report(
          `Fault ${++this.faultCount}: ${name} (${this.accepted.length} runs accepted, ${this.describeQueue()})`,
        );
        await pause(random.between(500, 2000));
      }
    }
  }

  /** While no server answers, the last answer stands, so faults still strike during an outage. */
  async watchQueue() {
    const path = `/v1/projects/${this.agent.projectId}/runs?status=queued&limit=${MAX_QUEUED}`;
    for (; !this.isOver && !this.isShort; await pause(500)) {
      const { items } = await this.request('GET', path);
      this.queued = items ?? this.queued;
    }
  }

  describeQueue() {
    const ageMs = Math.max(0, ...this.queued.map(({ createdAt }) => Date.now() - Date.parse(createdAt)));
    const scripts = this.queued.filter(({ workflow }) => workflow === 'script').length;
    return `${this.queued.length} queued, of them ${scripts} scripts, the oldest for ${Math.round(ageMs / 1000)} s`;
  }

  async submitRuns() {
    const random = new Random(this.seed + 3);
    const scripts = times(this.runs, (number) =>
      times(random.between(2, 4), (at) => ({
        name: `m${at}`,
        policy: random.pick(POLICIES),
        does: 'pause',
        amount: random.between(0, 500),
        catches: true,
      })).concat(number % HEAVY_EVERY === 0 ? [HEAVY_STEP] : []),
    );
    await this.spreadOverFaults(this.runs, CLIENTS, async (number) => {
      const body = { workflow: 'script', input: { world: this.world.url, moves: scripts[number] } };
      this.accepted.push((await this.insist(`${this.agent.path}/runs`, body, `run-${number}`)).id);
    });
  }

  async spreadOverFaults(count, clients, act) {
    let next = 0;
    const client = async () => {
      for (let number; (number = next++) < count;) {
        await until(() => number <= ((this.faultCount + 1) * count) / this.faults);
        await pause(Math.random() * 1000);
        await act(number);
      }
    };
    await Promise.all(times(clients, client));
  }

  /** As a careful client does: the same key again, through either process, until one accepts it or says that the run has ended. */
  insist(path, body, key) {
    return until(
      () => this.request('POST', path, body, { 'idempotency-key': key }),
      ({ createdAt, code }) => createdAt || code === 'INVALID_STATE',
    );
  }

  /** Goes to either api process. If there is no answer, it says why. */
  request(method, path, body, headers) {
    const url = `${this.site.apis[Math.round(Math.random())].url}${path}`;
    return fetch(url, {
      method,
      headers: { authorization: `Bearer ${this.site.token}`, 'content-type': 'application/json', ...headers },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(2000),
    })
      .then((response) => response.json())
      .catch((error) => ({ url, error }));
  }

  /** Plays the person who asks the outside world what became of a held call. */
  async resolveHeldCalls() {
    const resolve = async () => {
      for (const { id: runId } of (await this.agent.call('listRuns', { query: { status: 'held' } })).items) {
        for (const { id: stepId, name } of (await this.agent.steps(runId)).filter(({ status }) => status === 'held')) {
          const [effect] = this.world.of(name, runId);
          await this.agent.call('resolveStep', {
            runId,
            stepId,
            body: effect ? { outcome: 'succeeded', result: effect.number } : { outcome: 'not_applied' },
          });
        }
      }
    };
    while (!this.isOver)
      await resolve()
        .catch(() => undefined)
        .then(() => pause(300));
  }

  /** Sends workers' writes again after they were answered, and after their runs may have moved on. */
  async sendLateCopies() {
    const answered = [];
    for (const proxy of this.proxies) {
      proxy.onExchange = (exchange) =>
        exchange.path.endsWith('record') && exchange.status === 200 && answered.push({ proxy, exchange });
    }
    while (!this.isOver) {
      const due = answered
        .splice(0)
        .filter(({ exchange }) => exchange.body.includes('"released"') || Math.random() < 0.2);
      await pause(300);
      const copy = async ({ proxy, exchange }) => {
        const answer = await proxy.send(exchange, AbortSignal.timeout(2000));
        this.lateCopies++;
        this.violations.push(...violationsOfFence(exchange, answer));
      };
      await Promise.allSettled(due.map(copy));
    }
  }

  async judge() {
    const { agent, violations } = this;
    const effects = new Map(this.accepted.map((runId) => [runId, []]));
    for (const effect of this.world.effects) effects.get(effect.runId)?.push(effect);
    const runs = [];
    const read = (id) => agent.get(id).catch(({ problem }) => ({ id, problem }));
    for (let at = 0; at < this.accepted.length; at += CLIENTS)
      runs.push(...(await Promise.all(this.accepted.slice(at, at + CLIENTS).map(read))));
    const wrong = runs.filter((run) => violationsOfRun(run, effects.get(run.id)).length > 0);
    violations.push(...wrong.flatMap((run) => violationsOfRun(run, effects.get(run.id))));
    // The database is gone once this ends, and a rare violation may take hours to come again.
    for (const run of wrong.slice(0, 20)) {
      const steps = await this.site.sql('SELECT * FROM steps WHERE run_id = $1 ORDER BY index', [run.id]);
      this.report(JSON.stringify({ run, steps, effects: effects.get(run.id) }));
    }

    const stored = (await this.site.sql(`SELECT FROM runs WHERE workflow = 'script'`)).length;
    if (stored !== this.runs) violations.push(`${stored} runs exist for ${this.runs} keys`);
    const target = { projectId: agent.projectId, environment: agent.environment };
    const workers = [
      ...(await agent.workers()),
      ...(await this.site.client.all('listWorkers', { ...target, query: { status: 'exited' } })),
    ];
    const growths = await this.site.sql(`
      SELECT worker_id AS "workerId", size, created_at AS "createdAt", ended_at AS "endedAt"
      FROM growths WHERE status <> 'refused'`);
    violations.push(
      ...violationsOfQuota(
        [...new Map(workers.map((worker) => [worker.id, worker])).values()],
        QUOTA,
        SETTINGS.maxReplicas + 1,
        JSON.parse(JSON.stringify(growths)),
      ),
    );

    const delays = runs.flatMap((run) => (run.endedAt ? { run, ms: delayOf(run, this.outages) } : []));
    for (const { run, ms } of delays.filter(({ ms }) => ms > MAX_DELAY_MS && !this.isShort)) {
      const { role } = workers.find(({ id }) => id === run.attempts.at(-1)?.workerId) ?? {};
      violations.push(`late: ${run.id} ended ${ms} ms after its last fault, on a ${role} worker`);
    }

    const waiting = await this.waiting.judge();
    violations.push(...waiting.violations);
    runs.push(...waiting.runs);

    const endedAt = runs.reduce((last, run) => Math.max(last, Date.parse(run.endedAt) || 0), 0);
    const healedAfterMs = Math.max(0, endedAt - this.calmAt);
    if (healedAfterMs > MAX_DELAY_MS && !this.isShort)
      violations.push(`late: the last run ended ${healedAfterMs} ms after the last fault of all`);

    const completed = runs.filter(({ status }) => status === 'completed').length;
    if (completed < 0.99 * runs.length) violations.push(`only ${completed} of ${runs.length} runs completed`);
    const moved = runs.filter(({ attempts }) => attempts?.length > 1).length;
    return {
      seed: this.seed,
      runs: runs.length,
      completed,
      moved,
      longestDelayMs: delays.reduce((longest, { ms }) => Math.max(longest, ms), 0),
      healedAfterMs,
      growths: growths.length,
      effects: this.world.effects.length,
      ...waiting.figures,
      faults: this.faultCount,
      struck: this.struck,
      lateCopies: this.lateCopies,
      violations,
    };
  }
}
