import { type Check, failed, ok, warning } from '@berthage/contracts';
import {
  type ConnectionOptions,
  Connector,
  type DatabaseHost,
  describeHost,
  isSocket,
  readDatabaseUrl,
  type Settings,
} from '@berthage/platform';
import { withRedis } from './check-redis';

const TIMEOUT_MS = 5000;

/**
 * The process runtime's workers share the host's network, so only a password keeps tenants' code out of PostgreSQL and
 * Redis. This logs in as a worker could: at the configured addresses, with no password and no client certificate.
 */
export async function checkPasswords(
  { databaseUrl, redisUrl }: Settings,
  { sandboxes, switchesUid }: { sandboxes: boolean; switchesUid: boolean },
): Promise<Check[]> {
  if (databaseUrl === undefined && redisUrl === undefined) return [];
  const database = databaseUrl === undefined ? undefined : readDatabaseUrl(databaseUrl);
  // The sandbox hides the host's sockets.
  const hosts = database?.hosts.filter((host) => !(sandboxes && isSocket(host))) ?? [];
  const open: DatabaseHost[] = [];
  for (const host of hosts) if (database && (await postgresAdmitsAnyone(database, host))) open.push(host);
  // Peer authentication lets this user in and keeps other uids out, and from here it looks the same as trust.
  const certain = open.filter((host) => !(switchesUid && isSocket(host)));
  const isRedisOpen = redisUrl !== undefined && (await redisAdmitsAnyone(redisUrl));

  const what = (places: DatabaseHost[]): string => `PostgreSQL at ${places.map(describeHost).join(' and ')}`;
  const services = [
    certain.length > 0 && { name: what(certain), fix: 'In pg_hba.conf, use scram-sha-256 and not trust or peer.' },
    isRedisOpen && { name: `Redis at ${new URL(redisUrl).host}`, fix: 'In redis.conf, set requirepass.' },
  ].filter((service) => service !== false);
  if (services.length > 0) {
    const detail = `Any worker can use ${services.map(({ name }) => name).join(' and ')}, with no password`;
    return [failed('passwords', detail, `${services.map(({ fix }) => fix).join(' ')} Put the password in the URL.`)];
  }
  if (open.length === 0)
    return [ok('passwords', 'PostgreSQL and Redis, where configured, refuse a login without a password')];
  const fix = 'Make sure that the local lines of pg_hba.conf say peer and not trust, or install bubblewrap.';
  return [warning('passwords', `${what(open)} asks this user for no password, and workers see that socket`, fix)];
}

/** pg_hba.conf can have one rule for connections with TLS and another for those without. */
async function postgresAdmitsAnyone(options: ConnectionOptions, host: DatabaseHost): Promise<boolean> {
  for (const use of ['always', 'never'] as const) {
    const asWorker: ConnectionOptions = {
      ...options,
      hosts: [host],
      sessionKind: 'any',
      password: undefined,
      passwordFile: undefined,
      requiresChannelBinding: false,
      tls: { ...options.tls, use, verifies: 'nothing', files: {} },
    };
    const login = new Connector(asWorker).withClient(() => Promise.resolve(true), TIMEOUT_MS);
    if (await login.catch(() => false)) return true;
  }
  return false;
}

function redisAdmitsAnyone(redisUrl: string): Promise<boolean> {
  const url = Object.assign(new URL(redisUrl), { username: '', password: '' });
  for (const name of ['username', 'password']) url.searchParams.delete(name);
  return withRedis(url.href, (redis) => redis.ping()).then(Boolean, () => false);
}
