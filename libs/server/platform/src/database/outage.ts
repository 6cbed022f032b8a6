import { Problem } from '../problem';

// Connection failures, shutdown, too few resources and lost races: SQLSTATE classes, Prisma's codes and Node's.
const PASSING_CODE = /^(08|53|57P0|40001|40P01|P10(01|02|08|17)|P20(24|28|34|37)|ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN)/;
const PASSING_MESSAGE =
  /Connection terminated|connection error|timeout exceeded when trying to connect|Query read timeout|terminating connection|database system is|Can't reach database|closed the connection|connect ENOENT|ECONNREFUSED|ECONNRESET|EPIPE|deadlock detected/;

// Inside a transaction, Prisma lets its adapter's errors through as they are, with the kind as their message.
const PASSING_KIND =
  /^(ConnectionClosed|DatabaseNotReachable|SocketTimeout|TooManyConnections|TransactionWriteConflict)$/;

const DISK_FULL = '53100';

/** Whose disk is full, if that is what the error says. */
export function fullDiskOf(error: unknown): 'database' | 'server' | undefined {
  if (typeof error !== 'object' || error === null) return undefined;
  const { code, originalCode } = error as { code?: unknown; originalCode?: unknown };
  if (code === DISK_FULL || originalCode === DISK_FULL) return 'database';
  if (code === 'ENOSPC' || code === 'EDQUOT') return 'server';
  return fullDiskOf(causeOf(error));
}

/** Whether trying again later may work: the database is away or busy, and the request was not at fault. */
export function isOutage(error: unknown): boolean {
  // A refusal may quote a tenant's text, which must not pass for an outage.
  if (!(error instanceof Error) || error instanceof Problem) return false;
  const { code } = error as { code?: unknown };
  const sqlState = (error.cause as { originalCode?: unknown } | null | undefined)?.originalCode;
  return (
    (typeof code === 'string' && PASSING_CODE.test(code)) ||
    PASSING_MESSAGE.test(error.message) ||
    PASSING_KIND.test(error.message) ||
    fullDiskOf(error) === 'database' ||
    (typeof sqlState === 'string' && PASSING_CODE.test(sqlState)) ||
    isOutage(causeOf(error))
  );
}

/** Prisma's client keeps the database's own error under `meta`. */
function causeOf(error: { cause?: unknown; meta?: { driverAdapterError?: unknown } }): unknown {
  return error.cause ?? error.meta?.driverAdapterError;
}
