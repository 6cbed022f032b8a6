import pg from 'pg';

// Statistics taken while a table was empty, or while one worker had made every attempt, would have the planner read a million
// rows for one, and so would its default cost of a lookup, which is a spinning disk's. Compiling a statement takes longer here
// than running it. Prisma would store shifted times in another zone.
const SESSION = "SET enable_seqscan = off; SET random_page_cost = 1.1; SET jit = off; SET timezone = 'UTC'";

/** Where the database is: a server's URL, or the embedded database's socket. */
export class DatabaseAddress {
  constructor(
    readonly config: {
      connectionString?: string;
      host?: string;
      port?: number;
      user?: string;
      database?: string;
      ssl?: false;
      query_timeout?: number;
    },
  ) {}

  pool(max: number, sessionSql = ''): pg.Pool {
    // Set by statement, since options in the URL would replace ours and the embedded database reads none.
    const onConnect = (client: pg.ClientBase): unknown => {
      // A lost connection fails its query too; without listeners it would also end the process.
      client.on('error', () => undefined);
      return client.query(`${SESSION}; ${sessionSql}`);
    };
    const pool = new pg.Pool({ ...this.config, max, connectionTimeoutMillis: 10_000, keepAlive: true, onConnect });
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
