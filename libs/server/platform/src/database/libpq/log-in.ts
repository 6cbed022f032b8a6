import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import type { ConnectionOptions as TlsConfig } from 'node:tls';
import { formatDuration } from '@berthage/contracts';
import pg from 'pg';
import { timedOut } from '../outage';
import { type ConnectionOptions, type DatabaseHost, isSocket } from './connection-options';
import { findPassword } from './password-file';

/** How PostgreSQL and PgBouncer refuse a login, which they may allow with TLS or without it. */
const LOGIN_REFUSED = /^(28|08P01)/;
/** The codes of Node's TLS errors, and of OpenSSL's reasons to distrust a certificate. */
const TLS_FAILED = /SSL|TLS|CERT|CRL|^UNABLE_TO|^INVALID_(CA|PURPOSE)/;
const NO_TLS_OFFERED = 'The server does not support SSL connections';

const TRIES_WITH_TLS = { never: [false], 'if-needed': [false, true], 'if-possible': [true, false], always: [true] };

/** The client gave up the login, since it had no password or must not send it. */
export class LoginError extends Error {}

export function isTlsFailure(error: NodeJS.ErrnoException): boolean {
  return error.message === NO_TLS_OFFERED || TLS_FAILED.test(error.code ?? '');
}

/** `pg` binds the channel if the server offers that. With this client, the option also refuses a server that does not. */
export class Client extends pg.Client {
  /** As the server named it at login. A pooler makes one up. */
  declare readonly processID: number;

  constructor(readonly config: pg.ClientConfig = {}) {
    super(config);
    if (!config.enableChannelBinding) return;
    let isBound = false;
    this.connection.on('message', ({ name, mechanisms }: { name: string; mechanisms?: string[] }) => {
      isBound ||= name === 'authenticationSASLFinal';
      const isUnbound = mechanisms ? !mechanisms.includes('SCRAM-SHA-256-PLUS') : /^authentication(?!SASL)/.test(name);
      if (isBound || !isUnbound) return;
      this.connection.removeAllListeners('readyForQuery');
      this.connection.stream.destroy(new LoginError('The server does not offer what channel_binding=require demands'));
    });
  }
}

/** `pg` tries only one way, whereas `sslmode=prefer` goes on without TLS, and `allow` goes on with it. */
export async function logIn(options: ConnectionOptions, host: DatabaseHost, timeoutMs: number): Promise<Client> {
  const failures: Failure[] = [];
  for (const withTls of TRIES_WITH_TLS[isSocket(host) ? 'never' : options.tls.use]) {
    const timeouts = { connectionTimeoutMillis: timeoutMs, query_timeout: timeoutMs };
    const client = new Client({ ...configOf(options, host, withTls), ...timeouts });
    // A lost connection fails its query too; without a listener it would also end the process.
    client.on('error', () => undefined);
    try {
      await client.connect();
      return client;
    } catch (thrown) {
      client.connection.stream.destroy();
      const error = thrown as NodeJS.ErrnoException;
      if (error.message === 'timeout expired')
        throw timedOut(`Connection terminated, since there was no answer within ${formatDuration(timeoutMs)}`);
      if (error.message === NO_TLS_OFFERED && options.tls.use !== 'always') continue;
      failures.push([withTls ? 'with TLS' : 'without TLS', error]);
      if (!isTlsFailure(error) && !LOGIN_REFUSED.test(error.code ?? '')) break;
    }
  }
  throw combined(failures);
}

/** How it was tried, and what went wrong. */
export type Failure = [string, NodeJS.ErrnoException];

/** The first error, with its class and code, but with a message that tells of every try. */
export function combined(failures: Failure[]): Error {
  // When each address of a name has refused, Node's error has a code and no message.
  const reasons = failures.map(([, { message, code = '' }]) => message.trim() || code);
  const [[, first]] = failures as [Failure];
  const isOneReason = new Set(reasons).size === 1;
  first.message = isOneReason ? (reasons[0] ?? '') : failures.map(([how], at) => `${how}: ${reasons[at]}`).join('; ');
  return first;
}

function configOf(options: ConnectionOptions, host: DatabaseHost, withTls: boolean): pg.ClientConfig {
  return {
    host: host.address,
    port: host.port,
    user: options.user,
    database: options.database,
    password: async () => {
      const password = options.password ?? (await findPassword(options, host));
      if (password === undefined) throw new LoginError('The server asks for a password, and none was given');
      return password;
    },
    ssl: withTls && tlsConfigOf(options, host),
    sslnegotiation: withTls && options.tls.isDirect ? 'direct' : 'postgres',
    enableChannelBinding: options.requiresChannelBinding,
    application_name: options.applicationName,
    options: options.serverOptions,
    keepAlive: true,
    keepAliveInitialDelayMillis: options.keepAliveDelayMs,
  };
}

function tlsConfigOf({ tls }: ConnectionOptions, { name }: DatabaseHost): TlsConfig {
  const { files, verifies, passphrase, minVersion, maxVersion } = tls;
  const contents = Object.entries(files).map(([kind, path]) => [kind, path && readFileSync(path)] as const);
  return {
    ...Object.fromEntries(contents),
    passphrase,
    minVersion,
    maxVersion,
    // With `hostaddr`, the name to verify is not the one that `pg` connects to.
    host: name,
    ...(isIP(name) === 0 && { servername: name }),
    rejectUnauthorized: verifies !== 'nothing',
    ...(verifies !== 'name' && { checkServerIdentity: () => undefined }),
  };
}
