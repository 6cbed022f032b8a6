import { createHmac, randomBytes } from 'node:crypto';
import type { LookupAddress } from 'node:dns';
import { Resolver } from 'node:dns/promises';
import * as http from 'node:http';
import * as https from 'node:https';
import { isIP, type LookupFunction } from 'node:net';
import { Injectable } from '@nestjs/common';
import { Problem } from '../problem';
import { Settings } from '../settings';
import { parseRange, type Range, refusalOf } from './address-rule';
import { resolveName } from './resolve-name';

const SECRET_PREFIX = 'whsec_';
const KEPT_ANSWER_BYTES = 500;
const KEEP_ALIVE_PROBE_MS = 15_000;

export interface SignedMessage {
  url: string;
  secret: string;
  /** The same for every try of one message. */
  id: string;
  body: string;
}

export interface Reply {
  status: number;
  /** The start of its body. */
  text: string;
}

export function newSigningSecret(): string {
  return SECRET_PREFIX + randomBytes(32).toString('base64');
}

/** The one way to call an address that a tenant chose. Requests are signed as Standard Webhooks says. */
@Injectable()
export class Outbound {
  private readonly allowed: Range[];
  private readonly resolver = new Resolver({ timeout: 2000, tries: 2 });

  constructor(private readonly settings: Settings) {
    this.allowed = settings.allowedInternalAddresses.map(parseRange).filter((range) => range !== undefined);
  }

  /** Refuses what can be told from the URL alone. What a name resolves to is judged at each call. */
  requireUsable(url: string): void {
    const message = this.refusalOfUrl(new URL(url));
    if (message !== undefined) throw Problem.invalid({ field: 'url', message });
  }

  /** Follows no redirect. Rejects, with words for the tenant, if no whole answer comes. */
  post({ url, secret, id, body }: SignedMessage, signal: AbortSignal): Promise<Reply> {
    const target = new URL(url);
    const refusal = this.refusalOfUrl(target);
    if (refusal !== undefined) return Promise.reject(new Error(refusal));

    const timestamp = Math.floor(Date.now() / 1000);
    const key = Buffer.from(secret.slice(SECRET_PREFIX.length), 'base64');
    const headers = {
      'content-type': 'application/json',
      'user-agent': `Berthage/${this.settings.server.version}`,
      'webhook-id': id,
      'webhook-timestamp': String(timestamp),
      'webhook-signature': `v1,${createHmac('sha256', key).update(`${id}.${timestamp}.${body}`).digest('base64')}`,
    };
    const isHttps = target.protocol === 'https:';
    const options = { method: 'POST', headers, signal, agent: false, lookup: this.checkedLookup(isHttps) };

    return new Promise((resolve, reject) => {
      const fail = (error: Error): void => reject(new Error(wordsFor(error)));
      const request = (isHttps ? https : http).request(target, options, (response) => {
        let start = Buffer.alloc(0);
        const finish = (): void => {
          const text = start.toString('utf8', 0, KEPT_ANSWER_BYTES).replaceAll('\0', '␀').trim();
          resolve({ status: response.statusCode ?? 0, text });
          request.destroy();
        };
        response.on('error', fail).on('end', finish);
        response.on('data', (chunk: Buffer) => {
          start = Buffer.concat([start, chunk]);
          if (start.length >= KEPT_ANSWER_BYTES) finish();
        });
      });
      // An upgrade ends the request with neither an answer nor an error.
      request.on('error', fail).on('upgrade', (_, socket) => {
        socket.destroy();
        fail(new Error('it answered with another protocol'));
      });
      request.setSocketKeepAlive(true, KEEP_ALIVE_PROBE_MS);
      request.end(body);
    });
  }

  private refusalOfUrl({ hostname, protocol }: URL): string | undefined {
    const host = hostname.replace(/^\[|\]$/g, '');
    const isHttps = protocol === 'https:';
    if (!isIP(host)) return isHttps || this.allowed.length > 0 ? undefined : `${host} needs https`;
    const refusal = refusalOf(host, isHttps, this.allowed);
    return refusal && `${host} ${refusal}`;
  }

  /** The socket connects to the very addresses that were judged, so a name cannot change its answer in between. */
  private checkedLookup(isHttps: boolean): LookupFunction {
    return (hostname, options, callback) => {
      const judge = (found: LookupAddress[]): void => {
        const usable = found.filter(({ address }) => refusalOf(address, isHttps, this.allowed) === undefined);
        const [first] = usable;
        if (first) return options.all ? callback(null, usable) : callback(null, first.address, first.family);
        // The address itself is left out: it would tell a tenant what the operator's names resolve to.
        callback(new Error(`${hostname} ${refusalOf(found[0]?.address ?? '::', isHttps, this.allowed) ?? ''}`), []);
      };
      resolveName(this.resolver, hostname, this.allowed.length > 0).then(judge, (error: unknown) =>
        callback(error as Error, []),
      );
    };
  }
}

function wordsFor(error: Error): string {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ABORT_ERR') return 'no answer came in time';
  if (code === 'ECONNREFUSED') return 'the connection was refused';
  if (code === 'ECONNRESET') return 'the connection broke';
  if (code === 'ENOTFOUND') return 'its name does not resolve';
  return error.message.trim().slice(0, 300) || (code ?? 'the request failed');
}
