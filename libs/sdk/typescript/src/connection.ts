import * as http from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { urlToHttpOptions } from 'node:url';
import type * as protocol from '@berthage/contracts';
import { Channel, Timeout } from './channel.js';
import { withPayloadsApart } from './payload-lines.js';
import { isTooLarge, ProxyError, withoutLargestChunks } from './proxy-error.js';

const GIVE_UP_AFTER_MS = 10 * 60_000;
const MAX_RETRY_DELAY_MS = 500;
const TIMEOUT_MS = 8000;
const REPORT_TIMEOUT_MS = 2000;
/** The server answers within 20 s. */
const OUTCOMES_TIMEOUT_MS = 25_000;
const MAX_TIMEOUT_GROWTH = 8;

const PATHS = {
  workerJoin: 'join',
  workerDrain: 'drain',
  workerRegister: 'register',
  workerDescribe: 'describe',
  workerHeartbeat: 'heartbeat',
  workerClaim: 'claim',
  workerJournal: 'journal',
  workerRecord: 'record',
  workerOutcomes: 'outcomes',
  workerEmit: 'emit',
  workerWarn: 'warn',
} as const;

interface RecordRequest {
  writes: protocol.AttemptWrite[];
}

interface Exchanges {
  workerJoin: [protocol.JoinRequest, protocol.Joined];
  workerDrain: [protocol.Empty, protocol.Empty];
  workerRegister: [protocol.Registration, protocol.Registered];
  workerDescribe: [protocol.Description, protocol.Empty];
  workerHeartbeat: [protocol.Heartbeat, protocol.Directives];
  workerClaim: [protocol.ClaimRequest, protocol.Claim];
  workerJournal: [protocol.JournalRequest, protocol.JournalPage];
  workerRecord: [RecordRequest, protocol.Recorded];
  workerOutcomes: [protocol.JournalRequest, protocol.WaitOutcomes];
  workerEmit: [{ writes: protocol.OutputWrite[] }, protocol.Emitted];
  workerWarn: [{ token: string; warnings: string[] }, protocol.Empty];
}

export interface Address {
  /** One URL, or several separated by commas, which are tried in turn. */
  url: string;
  token: string;
}

/** The server said no, and asking again would not change that. */
export class Refusal extends Error {
  constructor(
    readonly code: string,
    detail: string,
  ) {
    super(`The server refused this worker (${code}): ${detail}`);
  }
}

/** Speaks the worker protocol. Every request is safe to repeat, so each is repeated until it is answered. */
export class Connection {
  private readonly servers: http.RequestOptions[];
  private readonly token: string;
  private preferred = 0;
  /** One for each server. */
  private channels: Channel[] = [];

  constructor({ url, token }: Address) {
    if (!url.split(',').every((one) => /^\s*https?:\/\//i.test(one)))
      throw new TypeError(`The server's address must start with http:// or https://, not ${JSON.stringify(url)}.`);
    this.servers = url
      .split(',')
      .map((one) => urlToHttpOptions(new URL(`${one.trim().replace(/\/+$/, '')}/v1/worker/`)));
    this.token = token.trim();
  }

  /** Lets claims and records take a channel from now on, whenever there are many. */
  async useChannels({ features }: protocol.Registered): Promise<void> {
    if (!features?.includes('channel')) return;
    const open = async ({ protocol: scheme, hostname, port, path }: http.RequestOptions): Promise<Channel> => {
      const { request } = scheme === 'https:' ? await import('node:https') : http;
      const headers = { authorization: `Bearer ${this.token}`, 'content-type': 'text/plain' };
      return new Channel(() => request({ hostname, port, path: `${path ?? ''}channel`, method: 'POST', headers }));
    };
    this.channels = await Promise.all(this.servers.map(open));
  }

  closeChannels(): void {
    for (const channel of this.channels.splice(0)) channel.close();
  }

  async send<Name extends keyof typeof PATHS>(
    name: Name,
    body: Exchanges[Name][0],
    timeoutMs = TIMEOUT_MS,
    signal?: AbortSignal,
  ): Promise<Exchanges[Name][1]> {
    let giveUpAt = Date.now() + GIVE_UP_AFTER_MS;
    for (let failures = 0, timeouts = 0; ; failures++) {
      const at = this.preferred;
      // When every server has been too slow, they are given longer. A heartbeat must be sent again before the lease ends.
      const rounds = name === 'workerHeartbeat' ? 0 : Math.floor(timeouts / this.servers.length);
      const limitMs = timeoutMs * Math.min(MAX_TIMEOUT_GROWTH, 2 ** rounds);
      try {
        const channel = name === 'workerClaim' || name === 'workerRecord' ? this.channels[at] : undefined;
        const message = name === 'workerRecord' ? withPayloadsApart((body as RecordRequest).writes) : { body };
        const answering = channel?.send(PATHS[name], message, limitMs, signal);
        const answer = (answering && (await answering)) ?? (await this.post(at, PATHS[name], body, limitMs, signal));
        return answer as Exchanges[Name][1];
      } catch (error) {
        if (error instanceof Refusal || isTooLarge(error) || signal?.aborted) throw error;
        // A proxy may cut every long poll short while the server is well. If it is not, the heartbeats give up.
        if (
          error instanceof ProxyError &&
          error.status === 504 &&
          (name === 'workerClaim' || name === 'workerOutcomes')
        )
          giveUpAt = Date.now() + GIVE_UP_AFTER_MS;
        if (error instanceof Timeout) timeouts++;
        if (Date.now() > giveUpAt) throw new Error('No server could be reached for 10 minutes.', { cause: error });
        if (failures === 3) console.error(`berthage: cannot reach the server (${(error as Error).message}); trying on`);
        this.preferred = (at + 1) % this.servers.length;
        await pause(Math.min(MAX_RETRY_DELAY_MS, 10 * 2 ** failures) * (0.5 + Math.random()), undefined, { signal });
      }
    }
  }

  async awaitOutcomes(token: string, after: number, signal: AbortSignal): Promise<protocol.WaitOutcome[]> {
    return (await this.send('workerOutcomes', { token, after }, OUTCOMES_TIMEOUT_MS, signal)).outcomes;
  }

  /** An older server has no such route, and may answer in the place of the one that announced it. So a refusal is ignored. */
  async warn({ features }: protocol.Registered, token: string, warning: string, signal?: AbortSignal): Promise<void> {
    if (!features?.includes('warn')) return;
    await this.send('workerWarn', { token, warnings: [warning] }, undefined, signal).catch(() => undefined);
  }

  /** A refusal is ignored, as it is for a warning. */
  async describe({ features }: protocol.Registered, description: protocol.Description): Promise<void> {
    if (features?.includes('describe')) await this.send('workerDescribe', description).catch(() => undefined);
  }

  /** A refusal is ignored here too: a run goes on without its live output. */
  async emit(writes: protocol.OutputWrite[], signal?: AbortSignal): Promise<protocol.Emitted | undefined> {
    try {
      return await this.send('workerEmit', { writes }, undefined, signal);
    } catch (error) {
      if (!isTooLarge(error)) return undefined;
      const { rest, losers } = withoutLargestChunks(writes);
      const warnings = [`Some live output was dropped. ${error.message}`];
      for (const token of losers)
        await this.send('workerWarn', { token, warnings }, undefined, signal).catch(() => undefined);
      return losers.length > 0 && rest.length > 0 ? this.emit(rest, signal) : undefined;
    }
  }

  /** Tried once, since the next report says more. Resolves with nothing if it was lost or refused. */
  async reportMemory(report: protocol.MemoryReport): Promise<protocol.MemoryLimit | undefined> {
    try {
      return (await this.post(this.preferred, 'memory', report, REPORT_TIMEOUT_MS)) as protocol.MemoryLimit;
    } catch {
      return undefined;
    }
  }

  /** Tried once: if it is lost, the lease says the same a little later. */
  async leave(reason: protocol.LeaveRequest['reason']): Promise<void> {
    await this.post(this.preferred, 'leave', { reason }, TIMEOUT_MS).catch(() => undefined);
  }

  /** Node's own client with its keep-alive agent: `fetch` would add milliseconds to every run. */
  private async post(
    at: number,
    route: string,
    body: object,
    timeoutMs: number,
    signal?: AbortSignal,
  ): Promise<unknown> {
    const json = JSON.stringify(body);
    const { protocol: scheme, hostname, port, path } = this.servers[at] ?? {};
    const { request } = scheme === 'https:' ? await import('node:https') : http;
    const headers = { authorization: `Bearer ${this.token}`, 'content-type': 'application/json' };
    const [response, text] = await new Promise<[http.IncomingMessage, string]>((resolve, reject) => {
      const options = {
        hostname,
        port,
        path: `${path ?? ''}${route}`,
        method: 'POST',
        headers,
        timeout: timeoutMs,
        signal,
      };
      const outgoing = request(options, (response) => {
        const chunks: Buffer[] = [];
        response.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', reject);
        response.on('end', () => resolve([response, Buffer.concat(chunks).toString()]));
      });
      outgoing.on('error', reject).on('timeout', () => outgoing.destroy(new Timeout('no answer in time')));
      outgoing.end(json);
    });
    const status = response.statusCode ?? 0;
    const answer = parseIfJson(text);
    if (status < 300 && answer) return answer;
    // Each refusal of the server's own has a code.
    if (typeof answer?.code !== 'string') {
      const { location } = response.headers;
      throw new ProxyError(`${scheme ?? ''}//${hostname ?? ''}${port ? `:${port}` : ''}`, {
        status,
        location,
        requestBytes: Buffer.byteLength(json),
      });
    }
    throw status >= 500 || status === 429 ? new Error(`status ${status}`) : new Refusal(answer.code, answer.detail);
  }
}

function parseIfJson(text: string): { code?: unknown; detail: string } | undefined {
  try {
    return JSON.parse(text) as { code?: unknown; detail: string };
  } catch {
    return undefined;
  }
}
