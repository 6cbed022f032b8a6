import {
  Connector,
  DatabaseAddress,
  type DatabaseRoute,
  divideConnections,
  inspectRoute,
  isTlsFailure,
  LoginError,
  readDatabaseUrl,
  type Settings,
  StartupError,
  WrongKindOfSession,
} from '@berthage/platform';
import pg from 'pg';

const FIX_OF_CODE: Partial<Record<string, string>> = {
  '28P01': 'Check the user and password in DATABASE_URL.',
  '28000': "Check the user and the sslmode in DATABASE_URL against the server's pg_hba.conf.",
  '3D000': 'Create it, or correct its name in DATABASE_URL.',
  '42501': "Grant the role what it lacks, or connect as the database's owner.",
  '53300': 'Raise the limit, or lower BERTHAGE_DATABASE_CONNECTIONS on the servers that are running.',
  '57P03': 'Try again once it has started.',
  ERR_TLS_CERT_ALTNAME_INVALID: 'In DATABASE_URL, use the name that its certificate gives.',
  CERT_HAS_EXPIRED: "Renew its certificate, or correct this host's clock.",
};

/** It keeps the cause and the fix apart, for `berthage doctor`. */
export class DatabaseUnusable extends StartupError {
  readonly detail: string;

  constructor(
    reason: string,
    readonly fix: string,
  ) {
    super(`The database at DATABASE_URL cannot be used: ${reason}. ${fix}`);
    this.detail = `The database at DATABASE_URL cannot be used: ${reason}`;
  }

  static of(error: NodeJS.ErrnoException): DatabaseUnusable {
    return new DatabaseUnusable(error.message.replace(/\.$/, '') || (error.code ?? ''), fixFor(error));
  }
}

function fixFor(error: NodeJS.ErrnoException): string {
  const known = FIX_OF_CODE[error.code ?? ''];
  if (known !== undefined) return known;
  if (isTlsFailure(error))
    return /certificate/.test(error.message)
      ? "Add sslrootcert=FILE to DATABASE_URL, with the certificate of the server's authority."
      : 'Check that the server has TLS switched on, and the ssl parameters in DATABASE_URL.';
  if (error instanceof LoginError) return 'Check the password and the other parameters in DATABASE_URL.';
  if (error instanceof WrongKindOfSession) return 'List the primary in DATABASE_URL, or wait for the failover to end.';
  if (error instanceof pg.DatabaseError && error.severity === 'ERROR') return "PostgreSQL's log may say more.";
  if (error.message === 'Query read timeout') return 'If a pooler is in between, its pool is probably full.';
  return 'Start PostgreSQL, and check the host, port, user, password and database in DATABASE_URL.';
}

/** The way in for the server and for every command. It refuses a transaction pooler before anything has been set in it. */
export async function connectPostgres(
  connectionString: string,
  { databaseDeadlines, databaseConnections, redisUrl }: Settings,
): Promise<{ address: DatabaseAddress; route: DatabaseRoute }> {
  const connector = new Connector(readDatabaseUrl(connectionString));
  const route = await inspectRoute(connector).catch((error: unknown) => {
    throw DatabaseUnusable.of(error as Error);
  });
  if (route.pooler === 'transaction')
    throw new DatabaseUnusable(
      'it is behind a pooler in transaction mode, such as PgBouncer, and Berthage keeps locks and settings in its sessions',
      "Use PostgreSQL's direct address, or a pool with pool_mode=session.",
    );
  const budget = divideConnections(databaseConnections, { hasQueue: redisUrl === undefined });
  const location = { connectionString, schema: route.schema ?? undefined };
  return { address: new DatabaseAddress(location, databaseDeadlines, budget, connector), route };
}
