import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import * as protocol from '@berthage/contracts';
import { expect } from 'vitest';
import { onTestFinished } from '../support/current-test';
import { until } from '../support/wait';

const REQUESTS = {
  join: protocol.JoinRequest,
  register: protocol.Registration,
  heartbeat: protocol.Heartbeat,
  claim: protocol.ClaimRequest,
  journal: protocol.JournalRequest,
  record: protocol.RecordRequest,
  outcomes: protocol.JournalRequest,
  emit: protocol.EmitRequest,
  warn: protocol.WarnRequest,
  describe: protocol.Description,
  memory: protocol.MemoryReport,
  drain: protocol.Empty,
  leave: protocol.LeaveRequest,
};
const HEARTBEAT_WAIT_MS = 50;

const hashOf = (text) => createHash('sha256').update(text).digest('hex').slice(0, 32);

export function keyOf(name, inputHash, occurrence = 1) {
  return `run_1-${hashOf(`${name}\n${inputHash ?? ''}`).slice(0, 16)}-${occurrence}`;
}

/** A move as the journal would hold it, at `index`. */
export function journaled(index, { name, policy = null, input = name }, fields) {
  const inputHash = policy && hashOf(JSON.stringify(input));
  return { index, kind: policy ? 'tool' : 'step', name, inputHash, key: `recorded-${index}`, policy, ...fields };
}

/**
 * Plays the server, and the world outside, to one worker. Every request is held to the protocol's schemas, and every
 * answer has a field that no SDK knows. A test changes an answer with `on`.
 */
export class ScriptedServer {
  requests = [];
  effects = [];
  violations = [];
  directives = { drain: false, concurrency: 10, cancel: [] };
  queue = [];
  pages = [];
  /** The outcomes of waits that have been decided, by token. */
  outcomes = {};
  hooks = {};
  stderr = '';
  runCount = 0;

  /** A worker for one test. */
  static async start(sdk, options) {
    const server = await ScriptedServer.launch(sdk, options);
    onTestFinished(() => server.close());
    return server;
  }

  /** A worker that lives until `close`. */
  static async launch(sdk, { hosting = 'managed', features, limitMib = null, env, hooks = {} } = {}) {
    const server = Object.assign(new ScriptedServer(), { hosting, features, limitMib, hooks });
    const http = createServer((request, response) => void server.serve(request, response)).listen(0, '127.0.0.1');
    server.http = http;
    await once(http, 'listening');
    const url = `http://127.0.0.1:${http.address().port}`;
    const credential = hosting === 'managed' ? { BERTHAGE_WORKER_TOKEN: 'worker' } : { BERTHAGE_TOKEN: 'service' };
    server.worker = spawn('/bin/sh', ['-c', `exec ${sdk.command}`], {
      cwd: sdk.cwd,
      env: {
        PATH: process.env.PATH,
        BERTHAGE_URL: url,
        CONFORMANCE_URL: url,
        ...credential,
        ...sdk.env,
        ...env?.(url),
      },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    server.worker.stderr.on('data', (text) => (server.stderr += text));
    server.exited = once(server.worker, 'close').then(([code, signal]) => code ?? signal);
    return server;
  }

  async close() {
    this.worker.kill('SIGKILL');
    await this.exited;
    this.isClosed = true;
    this.http.close().closeAllConnections();
    expect(this.violations).toEqual([]);
  }

  /** Forgets the runs so far, so that another test can use the same worker. */
  reset() {
    this.requests = this.requests.filter(({ route }) => route === 'register');
    this.effects = [];
    this.hooks = {};
  }

  /** `hook(body)` may wait, and may return an answer, `{ status }`, or 'drop'. The name is a route's or an effect's. */
  on(name, hook) {
    this.hooks[name] = hook;
  }

  /** Keeps matching requests unanswered until the returned function is called, with the answer if it is not the usual. */
  hold(name, matches = () => true) {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    this.on(name, (body) => (matches(body) ? released : undefined));
    return release;
  }

  /** Queues a run, and returns its attempt's token. All runs make their keys as `run_1` would, as retries of it do. */
  offer(moves, { settled, unsettled = [], carried = [], pages, ...fields } = {}) {
    this.pages = pages ?? [{ settled: settled ?? [], unsettled, carried }];
    const hasJournal = Boolean(pages ?? settled) || unsettled.length + carried.length > 0;
    const runId = `run_${++this.runCount}`;
    const attempt = { token: `${runId}.1`, runId, keyScope: 'run_1', number: 1, workflow: 'script' };
    this.queue.push({ ...attempt, input: JSON.stringify(moves), hasJournal, recordStarts: false, ...fields });
    return attempt.token;
  }

  /** Offers a run, and resolves with its end. */
  run(moves, fields) {
    return this.end(this.offer(moves, fields));
  }

  /** The token of the run that was offered last. */
  get token() {
    return this.queue.at(-1).token;
  }

  async end(token = this.token) {
    const { end } = await this.until(() => this.writes.find((write) => write.token === token && write.end));
    return { ...end, output: end.output && JSON.parse(end.output) };
  }

  until(look) {
    return until(() => {
      const seen = look();
      if (!seen && this.worker.exitCode !== null) throw new Error(`The worker has exited:\n${this.stderr}`);
      return seen;
    });
  }

  /** Ends waits of the run that was offered last. Each is `[index, status, value]`. */
  decide(...waits) {
    const outcomes = (this.outcomes[this.token] ??= []);
    for (const [index, status, value] of waits)
      outcomes.push({ number: outcomes.length + 1, index, status, result: JSON.stringify(value) ?? null });
  }

  reached(name) {
    return this.until(() => this.effects.find((effect) => effect.name === name));
  }

  /** Time enough for the worker to do what it must not, measured in its own round trips. */
  async heartbeats(count = 4) {
    const wanted = this.sent('heartbeat').length + count;
    await this.until(() => this.sent('heartbeat').length >= wanted);
  }

  sent(route) {
    return this.requests.filter((request) => request.route === route).map(({ body }) => body);
  }

  get writes() {
    return this.sent('record').flatMap(({ writes }) => writes);
  }

  get steps() {
    return this.writes.flatMap(({ steps }) => steps);
  }

  get settled() {
    return this.steps.filter(({ position }) => position !== undefined);
  }

  get effectNames() {
    return this.effects.map(({ name }) => name);
  }

  async serve(request, response) {
    const body = await json(request).catch(() => undefined);
    if (body === undefined || request.url.startsWith('/down/')) return response.destroy();
    const answer = await (request.url === '/effect'
      ? this.effect(body, response)
      : this.route(request, body, response));
    if (answer === 'drop') return response.destroy();
    const { status = 200, ...fields } = answer;
    response.writeHead(status, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ ...fields, addedLater: true }));
  }

  async effect(effect, response) {
    this.effects.push(effect);
    response.on('close', () => (effect.wasAborted = !response.writableEnded));
    return (await this.hooks[effect.name]?.(effect)) ?? { value: `${effect.name} done` };
  }

  async route(request, body, response) {
    const route = request.url.replace('/v1/worker/', '');
    const bearer = route === 'join' ? 'Bearer service' : 'Bearer worker';
    const error = REQUESTS[route]?.safeParse(body).error?.message;
    if (error ?? (!REQUESTS[route] || request.headers.authorization !== bearer))
      this.violations.push(`${request.url}: ${error ?? 'no such route, or the wrong token'}`);
    this.requests.push({ route, body });
    return (await this.hooks[route]?.(body)) ?? this.usualAnswer(route, body, response);
  }

  async usualAnswer(route, body, response) {
    switch (route) {
      case 'join':
        return { status: 201, workerId: 'wrk_1', token: 'worker' };
      case 'register': {
        const limits = {
          crowdedAboveMib: null,
          limitMib: this.limitMib,
          maxPayloadBytes: 64 * 1024,
          maxPayloadDepth: 20,
          maxLiveOutputBytes: 10_000,
        };
        const { hosting, features } = this;
        const { concurrency } = this.directives;
        return { workerId: 'wrk_1', hosting, features, concurrency, leaseMs: 60_000, cancelGraceMs: 300, ...limits };
      }
      case 'heartbeat': {
        const deadline = Date.now() + HEARTBEAT_WAIT_MS;
        await until(() => Date.now() > deadline || !isDeepStrictEqual(body.known, this.directives));
        return this.directives;
      }
      case 'claim': {
        await until(() => this.queue.length > body.received || response.destroyed || this.isClosed);
        const attempts = this.queue.slice(body.received, body.received + body.slots);
        return { received: body.received + attempts.length, attempts, drain: false };
      }
      case 'journal': {
        const at = this.pages.findIndex(({ settled }) => settled.some(({ position }) => position > body.after));
        const page = this.pages.at(at);
        return { unsettled: [], carried: [], ...page, more: page !== this.pages.at(-1) };
      }
      case 'emit':
        return { pauseMs: 1 };
      case 'memory':
        return { limitMib: this.limitMib, crowdedAboveMib: null };
      case 'outcomes': {
        const next = () => (this.outcomes[body.token] ?? []).filter(({ number }) => number > body.after);
        await until(() => next().length > 0 || response.destroyed || this.isClosed);
        return { outcomes: next() };
      }
      default:
        return route === 'record' ? { notices: [] } : {};
    }
  }
}
