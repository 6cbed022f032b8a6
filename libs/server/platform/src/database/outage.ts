import { Problem } from '../problem';

// Connection failures, a standby, shutdown, too few resources, timeouts and lost races: SQLSTATEs, Prisma's codes and Node's.
const PASSING_CODE =
  /^(08|25006|25P03|53|55P03|57|40001|40P01|P10(01|02|08|17)|P20(24|28|34|37)|ECONN|EPIPE|ETIMEDOUT|EAI_AGAIN|E(HOST|NET)UNREACH)/;
const PASSING_MESSAGE =
  /Connection terminated|connection error|error establishing an SSL|timeout exceeded when trying to connect|Query read timeout|terminating connection|database system is|Can't reach database|closed the connection|connect ENOENT|ECONNREFUSED|ECONNRESET|EPIPE|deadlock detected/;

// Inside a transaction, Prisma lets its adapter's errors through as they are, with the kind as their message.
const PASSING_KIND =
  /^(ConnectionClosed|DatabaseNotReachable|SocketTimeout|TooManyConnections|TransactionWriteConflict)$/;

const DISK_FULL = '53100';
/** A lock timeout, a deadlock, and a cancel, as which PostgreSQL reports a lock timeout that fires between two waits. */
const LOCK_BUSY = ['55P03', '40P01', '57014'];

/** An error that counts as an outage. */
export function timedOut(message: string): Error {
  return Object.assign(new Error(message), { code: 'ETIMEDOUT' });
}

/** Whether the work was rolled back because another transaction held a lock. */
export function isLockBusy(error: unknown): boolean {
  return hasSqlState(error, LOCK_BUSY);
}

export function isUniqueViolation(error: unknown): boolean {
  return hasSqlState(error, ['23505']);
}

function hasSqlState(error: unknown, states: readonly unknown[]): boolean {
  if (typeof error !== 'object' || error === null) return false;
  const { code, originalCode } = error as { code?: unknown; originalCode?: unknown };
  return states.includes(originalCode ?? code) || hasSqlState(causeOf(error), states);
}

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
