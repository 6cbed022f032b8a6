import pg from 'pg';
import { divideConnections } from './connection-budget';
import { ConnectionWatch, type WatchedConnection } from './connection-watch';
import { readDatabaseUrl } from './libpq/connection-options';
import { CONNECT_TIMEOUT_MS, Connector } from './libpq/connector';
import { LOCK_TIMEOUT_MS } from './lock-retries';
import { describeSession } from './sessions.store';

// A role or a database can have other defaults. Prisma would store shifted times in another zone, `pg` reads dates in only
// one style, and a statement that has waited for a lock must see what its holder committed.
const CONVENTIONS = `SET timezone = 'UTC'; SET datestyle = 'ISO'; SET default_transaction_isolation = 'read committed'`;

// Statistics taken while a table was empty, or while one worker had made every attempt, would have the planner read a million
// rows for one, and so would its default cost of a lookup, which is a spinning disk's. Compiling a statement takes longer here
// than running it.
const PLANNING = 'SET enable_seqscan = off; SET random_page_cost = 1.1; SET jit = off';

/** A restore may send megabytes over a slow line, and until they have all arrived its connection looks silent. */
const SILENCES_OF_A_COMMAND = 20;

export interface DatabaseDeadlines {
  /** How long a connection may be silent before the database is asked whether it is still working on it. */
  silenceMs: number;
  /** For a server's statement, its transaction, or its wait for a lock. */
  timeoutMs: number;
}

export const DEFAULT_DEADLINES: DatabaseDeadlines = { silenceMs: 3000, timeoutMs: 120_000 };

/** A server's URL, or else the socket of the embedded database. */
type Location = Pick<pg.ClientConfig, 'connectionString' | 'host' | 'port' | 'user' | 'database'> & {
  ssl?: false;
  /** Where Berthage's tables are. Plain SQL finds them by the search path, but Prisma has to be told. */
  schema?: string;
};

type SetUp = (client: pg.ClientBase) => Promise<unknown>;

/** Where the database is, and how many connections to it each kind of work may have. Every pool is opened here. */
export class DatabaseAddress {
  readonly watch: ConnectionWatch;
  /** All clients of the embedded database share one session, so none may set a timeout in it or ask about another. */
  readonly isEmbedded: boolean;

  constructor(
    readonly config: Location,
    readonly deadlines = DEFAULT_DEADLINES,
    readonly connections = divideConnections(),
    private readonly connector = config.connectionString
      ? new Connector(readDatabaseUrl(config.connectionString))
      : undefined,
  ) {
    this.isEmbedded = connector === undefined;
    this.watch = new ConnectionWatch(connector, deadlines.silenceMs);
  }

  /** For migrations, backups and other commands. A statement may take as long as the database is working on it. */
  pool(max: number): pg.Pool {
    return this.openPool(max, { isServing: false }, (client) => client.query(`${PLANNING}; SET statement_timeout = 0`));
  }

  /** For a running server. Its statements have a timeout, and leave waiting for a lock to `LockRetries`. */
  servingPool(max: number, ownSql = ''): pg.Pool {
    // A server that freezes in mid-transaction must not keep a project's lock for ever.
    const timeouts = `SET statement_timeout = ${this.deadlines.timeoutMs}; SET lock_timeout = ${LOCK_TIMEOUT_MS};
      SET idle_in_transaction_session_timeout = '15s'`;
    const sessionSql = [PLANNING, this.isEmbedded ? '' : timeouts, ownSql].join(';');
    return this.openPool(max, { isServing: true }, (client) => client.query(sessionSql));
  }

  /** Each session is set up by statement, since a pooler refuses options at login and the embedded database reads none. */
  openPool(max: number, { isServing }: { isServing: boolean }, setUp: SetUp): pg.Pool {
    const { silenceMs, timeoutMs } = this.deadlines;
    const limits = isServing
      ? { silencesBeforeAsking: 1, maxSilenceMs: timeoutMs + silenceMs }
      : { silencesBeforeAsking: SILENCES_OF_A_COMMAND, maxSilenceMs: Infinity };
    const welcome = async (client: WatchedConnection['client']): Promise<void> => {
      // A lost connection fails its query too; without listeners it would also end the process.
      client.on('error', () => undefined);
      const watched: WatchedConnection = { client, pool, ...limits };
      this.watch.add(watched);
      const session = this.isEmbedded ? undefined : await describeSession(client);
      watched.sessionId = session?.id;
      // A standby would go on answering reads, and giving out advisory locks, long after the address had moved on.
      if (isServing && session?.isOnStandby)
        throw Object.assign(new Error('The database is a standby, which takes no writes'), { code: '25006' });
      await client.query(CONVENTIONS);
      await setUp(client);
    };
    const onConnect = (client: pg.ClientBase): unknown => welcome(client as WatchedConnection['client']);
    const poolConfig = { max, connectionTimeoutMillis: CONNECT_TIMEOUT_MS, onConnect };
    const pool = this.connector?.openPool(poolConfig) ?? new pg.Pool({ ...this.config, ...poolConfig });
    return pool.on('error', () => undefined);
  }

  /** On a connection of its own. Closing it afterwards rolls back whatever `work` left open. */
  async inSession<Result>(work: (session: pg.PoolClient) => Promise<Result>): Promise<Result> {
    const pool = this.pool(1);
    const session = await pool.connect();
    try {
      return await work(session);
    } finally {
      session.release();
      await pool.end();
    }
  }
}
