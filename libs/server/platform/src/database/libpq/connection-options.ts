import { accessSync, constants, existsSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import type { SecureVersion } from 'node:tls';
import { StartupError } from '../../read-setting';
import { KEYWORDS, type Parameters, parametersOfEnvironment, parametersOfUrl } from './url-parameters';

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'no-verify'] as const;
const SESSION_KINDS = ['any', 'read-write', 'read-only', 'primary', 'standby', 'prefer-standby'] as const;
const TLS_VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'] as const;
/** libpq knows only `ssl=true`. The others are `pg`'s. */
const MODE_OF_SSL: Parameters = { true: 'require', 1: 'verify-full', false: 'disable', 0: 'disable' };
/** Where the libpq of Linux distributions, and that of others, looks for a server's socket. */
const SOCKET_FOLDERS = ['/var/run/postgresql', '/tmp'];
/** Berthage does what these ask for anyway, or they change nothing that matters to it. */
const HARMLESS = /^((keepalives|sslsni)=1|client_encoding=utf-?8|gssencmode=(disable|prefer)|sslcompression=.*)$/i;

export type SessionKind = (typeof SESSION_KINDS)[number];

export interface DatabaseHost {
  /** What its certificate and the password file call it. */
  name: string;
  /** A name or an IP address, or the folder of a Unix socket. */
  address: string;
  port: number;
  /** Whether the next host is tried even if this one refuses the login. */
  isGuess?: boolean;
}

export interface TlsOptions {
  use: 'never' | 'if-needed' | 'if-possible' | 'always';
  /** `issuer` checks that the root certificate has signed the server's, and `name` also that it names the host. */
  verifies: 'nothing' | 'issuer' | 'name';
  /** Paths. Without a root certificate, the authorities that Node trusts are used. */
  files: { ca?: string; crl?: string; cert?: string; key?: string };
  passphrase?: string;
  minVersion?: SecureVersion;
  maxVersion?: SecureVersion;
  isDirect: boolean;
}

export interface ConnectionOptions {
  hosts: DatabaseHost[];
  sessionKind: SessionKind;
  user: string;
  database: string;
  password?: string;
  passwordFile?: string;
  requiresChannelBinding: boolean;
  tls: TlsOptions;
  applicationName: string;
  serverOptions?: string;
  timeoutPerHostMs: number;
  keepAliveDelayMs: number;
  /** What the operator has to be told about the URL. */
  warnings: { detail: string; fix: string }[];
}

/** What `DATABASE_URL` and the `PG…` variables mean to libpq. No error quotes what could be part of a password. */
export function readDatabaseUrl(url: string, env = process.env): ConnectionOptions {
  const inUrl = parametersOfUrl(url);
  const impliedMode = inUrl.ssl === undefined ? {} : { sslmode: MODE_OF_SSL[inUrl.ssl] ?? inUrl.ssl };
  const given: Parameters = { ...parametersOfEnvironment(env), ...impliedMode, ...inUrl };
  const home = env.HOME ?? homedir();
  const user = given.user ?? systemUser();
  const tls = tlsOf(given, home);
  return {
    hosts: hostsOf(given),
    sessionKind: oneOf(given, 'target_session_attrs', SESSION_KINDS) ?? 'any',
    user,
    database: given.dbname ?? user,
    password: given.password,
    passwordFile: given.passfile ?? join(home, '.pgpass'),
    requiresChannelBinding: oneOf(given, 'channel_binding', ['prefer', 'require', 'disable']) === 'require',
    tls,
    applicationName: given.application_name ?? given.fallback_application_name ?? 'berthage',
    serverOptions: given.options,
    timeoutPerHostMs: 1000 * seconds(given, 'connect_timeout') || Infinity,
    keepAliveDelayMs: 1000 * seconds(given, 'keepalives_idle'),
    warnings: [...lostVerification(inUrl, env, tls), ...ignoredParameters(inUrl)],
  };
}

export const isSocket = ({ address }: DatabaseHost): boolean => address.startsWith('/');

export function describeHost(host: DatabaseHost): string {
  if (isSocket(host)) return join(host.address, `.s.PGSQL.${host.port}`);
  return `${host.name.includes(':') ? `[${host.name}]` : host.name}:${host.port}`;
}

function hostsOf({ host, hostaddr, port = '' }: Parameters): DatabaseHost[] {
  const [names, addresses, ports] = [host?.split(','), hostaddr?.split(','), port.split(',')];
  const count = (addresses ?? names)?.length ?? 1;
  if ((names?.length ?? count) !== count || (ports.length !== 1 && ports.length !== count))
    throw new StartupError('DATABASE_URL must give each of its hosts one port and one hostaddr, if it lists those.');
  return Array.from({ length: count }, (_, at): DatabaseHost[] => {
    const [name, address] = [names?.[at] ?? '', addresses?.[at] ?? ''];
    const port = portOf(ports[at] ?? ports[0] ?? '');
    if (name !== '' || address !== '') return [{ name: name || address, address: address || name, port }];
    // With no host, libpq takes the local socket. 0.1.0 took localhost, so that comes second.
    const sockets = SOCKET_FOLDERS.map((address) => ({ name: 'localhost', address, port, isGuess: true }));
    return [
      ...sockets.filter((socket) => existsSync(describeHost(socket))).slice(0, 1),
      { name: 'localhost', address: 'localhost', port },
    ];
  }).flat();
}

function portOf(text: string): number {
  const port = Number(text || 5432);
  if (Number.isInteger(port) && port >= 1 && port <= 65_535) return port;
  throw new StartupError('DATABASE_URL has a port that is not a number up to 65535. In a password, write / as %2F.');
}

function tlsOf(given: Parameters, home: string): TlsOptions {
  const trustsSystem = given.sslrootcert === 'system';
  const mode = oneOf(given, 'sslmode', SSL_MODES) ?? (trustsSystem ? 'verify-full' : 'prefer');
  if (trustsSystem && mode !== 'verify-full')
    throw new StartupError(`DATABASE_URL has sslrootcert=system, which needs sslmode=verify-full, not ${mode}.`);
  const isDirect = oneOf(given, 'sslnegotiation', ['postgres', 'direct']) === 'direct';
  const optional = { allow: 'if-needed', prefer: 'if-possible' } as const;
  const mayBePlain = (mode === 'allow' || mode === 'prefer') && !isDirect;
  const use = mode === 'disable' ? 'never' : mayBePlain ? optional[mode] : 'always';

  const file = (name: string, usual: string): string | undefined =>
    use === 'never' ? undefined : fileOf(name, given[name], join(home, '.postgresql', usual));
  const ca = trustsSystem || mode === 'no-verify' ? undefined : file('sslrootcert', 'root.crt');
  const cert = file('sslcert', 'postgresql.crt');
  // Anyone can get a certificate from a public authority, so only its name proves anything.
  const checksName = mode === 'verify-full' || (mode === 'verify-ca' && ca === undefined);
  return {
    use,
    verifies: checksName ? 'name' : ca === undefined ? 'nothing' : 'issuer',
    files: { ca, crl: ca && file('sslcrl', 'root.crl'), cert, key: cert && file('sslkey', 'postgresql.key') },
    passphrase: given.sslpassword,
    minVersion: oneOf(given, 'ssl_min_protocol_version', TLS_VERSIONS),
    maxVersion: oneOf(given, 'ssl_max_protocol_version', TLS_VERSIONS),
    isDirect,
  };
}

/** libpq passes over a named file that is missing, and may then verify nothing. Here that is an error. */
function fileOf(name: string, path: string | undefined, usualPath: string): string | undefined {
  if (path === undefined) return existsSync(usualPath) ? usualPath : undefined;
  try {
    accessSync(path, constants.R_OK);
    return path;
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    throw new StartupError(`DATABASE_URL has ${name}=${path}, which this user cannot read (${code}).`);
  }
}

/** `pg`, and so 0.1.0, verifies the server in full whenever it uses TLS, unless the URL says `uselibpqcompat`. */
function wasVerifiedByPg(inUrl: Parameters, env: NodeJS.ProcessEnv): boolean {
  const { sslmode, ssl, sslnegotiation } = inUrl;
  if (sslmode !== undefined) return sslmode !== 'disable' && sslmode !== 'no-verify' && inUrl.uselibpqcompat !== 'true';
  if (inUrl.sslrootcert ?? inUrl.sslcert ?? inUrl.sslkey) return true;
  if (ssl !== undefined) return ssl !== '0' && ssl !== 'no-verify';
  return sslnegotiation === 'direct' || /^(prefer|require|verify-.*)$/.test(env.PGSSLMODE ?? '');
}

function lostVerification(inUrl: Parameters, env: NodeJS.ProcessEnv, tls: TlsOptions): ConnectionOptions['warnings'] {
  if (tls.verifies === 'name' || !wasVerifiedByPg(inUrl, env)) return [];
  const unchecked = tls.verifies === 'issuer' ? "the name in the server's certificate" : "the server's certificate";
  const plain = tls.use === 'always' ? '' : ', and may connect without TLS';
  return [
    {
      detail: `With DATABASE_URL's sslmode, Berthage does not verify ${unchecked}${plain}. libpq does the same, but Berthage 0.1.0 did verify it`,
      fix: `Set sslmode=verify-full${tls.files.ca ? '' : ', with sslrootcert=FILE if the server has its own CA'}. To leave it unverified, add uselibpqcompat=true beside the sslmode.`,
    },
  ];
}

/** libpq refuses a parameter that it does not know. 0.1.0 did not, and URLs that were written for Prisma have some. */
function ignoredParameters(inUrl: Parameters): ConnectionOptions['warnings'] {
  return Object.entries(inUrl)
    .filter(([name, value = '']) => !KEYWORDS.includes(name) && !HARMLESS.test(`${name}=${value}`))
    .map(([name]) => ({
      detail: `DATABASE_URL has the parameter ${name}, which has no effect`,
      fix: name === 'schema' ? "Remove it. The role's search_path chooses the schema." : 'Correct or remove it.',
    }));
}

function oneOf<const Value extends string>(
  given: Parameters,
  name: string,
  values: readonly Value[],
): Value | undefined {
  const value = values.find((candidate) => candidate === given[name]);
  if (value !== undefined || given[name] === undefined) return value;
  throw new StartupError(`DATABASE_URL has ${name}=${given[name]}, which must be one of ${values.join(', ')}.`);
}

function seconds(given: Parameters, name: string): number {
  const text = given[name] ?? '0';
  if (/^-?\d{1,6}$/.test(text)) return Math.max(0, Number(text));
  throw new StartupError(`DATABASE_URL has ${name}=${text}, which must be a whole number of seconds.`);
}

function systemUser(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a uid that has no name.
    if (process.env.USER) return process.env.USER;
    throw new StartupError('DATABASE_URL names no user. Write it as postgres://USER@HOST/DATABASE.');
  }
}
