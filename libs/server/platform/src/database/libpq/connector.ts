import pg from 'pg';
import { describeSession, type Session } from '../sessions.store';
import { type ConnectionOptions, type DatabaseHost, describeHost, type SessionKind } from './connection-options';
import { Client, combined, logIn, LoginError } from './log-in';

/** For a new connection, or a free one. */
export const CONNECT_TIMEOUT_MS = 10_000;

/** A server that is starting or stopping says this, and is passed over like one that is down. */
const CANNOT_CONNECT_NOW = '57P03';

type Wanted = Exclude<SessionKind, 'prefer-standby'>;

const IS_OF_KIND: Record<Exclude<Wanted, 'any'>, (session: Session) => boolean> = {
  'read-write': ({ isReadOnly }) => !isReadOnly,
  'read-only': ({ isReadOnly }) => isReadOnly,
  primary: ({ isOnStandby }) => !isOnStandby,
  standby: ({ isOnStandby }) => isOnStandby,
};

/** The host answered, but its session is not of the kind that `target_session_attrs` asks for. */
export class WrongKindOfSession extends Error {
  readonly code = '25006';
}

/**
 * Finds the way to the database as libpq does, by trying one host after another. Pools use the way that was found last,
 * and have it looked for again when it fails, as after a failover or when a certificate has been renewed.
 */
export class Connector {
  private way: { host: DatabaseHost; config: pg.ClientConfig } | undefined;
  private search: Promise<void> | undefined;

  constructor(private readonly options: ConnectionOptions) {}

  /** The hosts share `timeoutMs`, and a host's share also limits each of the client's statements. */
  async connect(timeoutMs = CONNECT_TIMEOUT_MS): Promise<Client> {
    const last = this.way?.host;
    let hosts = this.options.hosts.toSorted((a, b) => Number(b === last) - Number(a === last));
    const timeoutPerHostMs = Math.min(this.options.timeoutPerHostMs, timeoutMs / hosts.length);
    const failures = new Map<DatabaseHost, Error>();
    for (const wanted of kindsToLookFor(this.options)) {
      for (const host of hosts) {
        let client: Client | undefined;
        try {
          client = await logIn(this.options, host, timeoutPerHostMs);
          await demandKind(client, wanted);
          this.way = { host, config: client.config };
          return client;
        } catch (error) {
          void client?.end();
          if (isRefusal(error) && !host.isGuess) throw error;
          failures.set(host, error as Error);
        }
      }
      hosts = hosts.filter((host) => failures.get(host) instanceof WrongKindOfSession);
    }
    throw combined([...failures].map(([host, error]) => [describeHost(host), error]));
  }

  async withClient<Result>(work: (client: Client) => Promise<Result>, timeoutMs?: number): Promise<Result> {
    const client = await this.connect(timeoutMs);
    try {
      return await work(client);
    } finally {
      // A silent peer would never confirm the goodbye.
      const giveUp = setTimeout(() => client.connection.stream.destroy(), 1000);
      await client.end();
      clearTimeout(giveUp);
    }
  }

  openPool(config: pg.PoolConfig): pg.Pool {
    const configNow = (): pg.ClientConfig => ({ ...this.way?.config, connectionTimeoutMillis: 0, query_timeout: 0 });
    class PoolClient extends Client {
      constructor() {
        super(configNow());
      }
    }
    const pool = new pg.Pool({ ...config, Client: PoolClient });
    const take = pool.connect.bind(pool);
    const connect = (): Promise<pg.PoolClient> => this.onCurrentWay(take);
    // The pool's own `query` passes a callback.
    return Object.assign(pool, {
      connect: (callback?: (error: unknown, client?: pg.PoolClient) => void) =>
        callback ? connect().then((client) => callback(undefined, client), callback) : connect(),
    });
  }

  private async onCurrentWay(take: () => Promise<pg.PoolClient>): Promise<pg.PoolClient> {
    if (this.way === undefined) await this.findWay();
    try {
      return await take();
    } catch (error) {
      const found = this.findWay();
      // Whoever has already waited for the whole timeout is not kept waiting, but the next caller gains from the search.
      if ((error as Error).message.includes('timeout')) throw error;
      await found;
      return take();
    }
  }

  /** Callers share one search. */
  private findWay(): Promise<void> {
    this.search ??= this.withClient(() => Promise.resolve()).finally(() => (this.search = undefined));
    this.search.catch(() => undefined);
    return this.search;
  }
}

async function demandKind(client: Client, wanted: Wanted): Promise<void> {
  if (wanted === 'any') return;
  const session = await describeSession(client);
  if (session && !IS_OF_KIND[wanted](session))
    throw new WrongKindOfSession(`It does not match target_session_attrs=${wanted}`);
}

/** With `any`, libpq takes the first host that answers. A standby is of no use to a server, so a primary is looked for first. */
function kindsToLookFor({ sessionKind, hosts }: ConnectionOptions): Wanted[] {
  if (sessionKind === 'prefer-standby') return ['standby', 'any'];
  return sessionKind === 'any' && hosts.length > 1 ? ['primary', 'any'] : [sessionKind];
}

/** As in libpq, a host that refuses the login ends the search. */
function isRefusal(error: unknown): boolean {
  return error instanceof LoginError || (error instanceof pg.DatabaseError && error.code !== CANNOT_CONNECT_NOW);
}
