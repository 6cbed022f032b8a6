import pg from 'pg';
import { ConnectionWatch, type WatchedConnection } from './connection-watch';
import { LOCK_TIMEOUT_MS } from './lock-retries';
import { describeSession } from './sessions.store';

// Statistics taken while a table was empty, or while one worker had made every attempt, would have the planner read a million
// rows for one, and so would its default cost of a lookup, which is a spinning disk's. Compiling a statement takes longer here
// than running it. Prisma would store shifted times in another zone.
const SESSION = "SET enable_seqscan = off; SET random_page_cost = 1.1; SET jit = off; SET timezone = 'UTC'";

/** For a new connection, or a free one. */
export const CONNECT_TIMEOUT_MS = 10_000;

/** A restore may send megabytes over a slow line, and until they have all arrived its connection looks silent. */
const SILENCES_OF_A_COMMAND = 20;

export interface DatabaseDeadlines {
  /** How long a connection may be silent before the database is asked whether it is still working on it. */
  silenceMs: number;
  /** For a server's statement, its transaction, or its wait for a lock. */
  timeoutMs: number;
}

export const DEFAULT_DEADLINES: DatabaseDeadlines = { silenceMs: 3000, timeoutMs: 120_000 };

type PoolConfig = DatabaseAddress['config'] &
  Pick<pg.PoolConfig, 'max' | 'connectionTimeoutMillis' | 'keepAlive' | 'onConnect'>;

/** Where the database is: a server's URL, or the embedded database's socket. Every connection to it is opened here. */
export class DatabaseAddress {
  readonly watch: ConnectionWatch;
  /** All clients of the embedded database share one session, so none may set a timeout in it or ask about another. */
  private readonly isEmbedded: boolean;

  constructor(
    readonly config: {
      connectionString?: string;
      host?: string;
      port?: number;
      user?: string;
      database?: string;
      ssl?: false;
    },
    readonly deadlines = DEFAULT_DEADLINES,
  ) {
    this.isEmbedded = config.connectionString === undefined;
    this.watch = new ConnectionWatch(this.isEmbedded ? undefined : config, deadlines.silenceMs);
  }

  /** For migrations, backups and other commands. A statement may take as long as the database is working on it. */
  pool(max: number): pg.Pool {
    return new pg.Pool(this.poolConfig(max, { isServing: false, sessionSql: SESSION })).on('error', () => undefined);
  }

  /** For a running server. Its statements have a timeout, and leave waiting for a lock to `LockRetries`. */
  servingPool(max: number, ownSql = ''): pg.Pool {
    // A server that freezes in mid-transaction must not keep a project's lock for ever.
    const timeouts = `SET statement_timeout = ${this.deadlines.timeoutMs}; SET lock_timeout = ${LOCK_TIMEOUT_MS};
      SET idle_in_transaction_session_timeout = '15s'`;
    const sessionSql = [SESSION, this.isEmbedded ? '' : timeouts, ownSql].join(';');
    return new pg.Pool(this.poolConfig(max, { isServing: true, sessionSql })).on('error', () => undefined);
  }

  /** The session is set up by statement, since options in the URL would replace ours and the embedded database reads none. */
  poolConfig(max: number, { isServing, sessionSql }: { isServing: boolean; sessionSql?: string }): PoolConfig {
    const { silenceMs, timeoutMs } = this.deadlines;
    const limits = isServing
      ? { silencesBeforeAsking: 1, maxSilenceMs: timeoutMs + silenceMs }
      : { silencesBeforeAsking: SILENCES_OF_A_COMMAND, maxSilenceMs: Infinity };
    const setUp = async (client: WatchedConnection['client']): Promise<void> => {
      // A lost connection fails its query too; without listeners it would also end the process.
      client.on('error', () => undefined);
      const watched: WatchedConnection = { client, pool, ...limits };
      this.watch.add(watched);
      const session = this.isEmbedded ? undefined : await describeSession(client);
      watched.sessionId = session?.id;
      // A standby would go on answering reads, and giving out advisory locks, long after the address had moved on.
      if (isServing && session?.isOnStandby)
        throw Object.assign(new Error('The database is a standby, which takes no writes'), { code: '25006' });
      if (sessionSql !== undefined) await client.query(sessionSql);
    };
    const onConnect = (client: pg.ClientBase): unknown => setUp(client as WatchedConnection['client']);
    const pool = { ...this.config, max, connectionTimeoutMillis: CONNECT_TIMEOUT_MS, keepAlive: true, onConnect };
    return pool;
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
