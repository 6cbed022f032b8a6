import pg from 'pg';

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
    },
  ) {}

  /** Sessions run in UTC, or Prisma would store shifted times. */
  pool(max: number, sessionSql = ''): pg.Pool {
    // Set by statement, since options in the URL would replace ours and the embedded database reads none.
    const onConnect = (client: pg.ClientBase): unknown => {
      // A lost connection fails its query too; without listeners it would also end the process.
      client.on('error', () => undefined);
      return client.query(`SET timezone = 'UTC'; ${sessionSql}`);
    };
    const pool = new pg.Pool({ ...this.config, max, connectionTimeoutMillis: 10_000, keepAlive: true, onConnect });
    return pool.on('error', () => undefined);
  }
}
