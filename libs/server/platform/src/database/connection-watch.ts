import type { Socket } from 'node:net';
import { setTimeout as pause } from 'node:timers/promises';
import { formatDuration } from '@berthage/contracts';
import pg from 'pg';
import type { Connector } from './libpq/connector';
import { timedOut } from './outage';
import { endSessions, findWorkingSessions } from './sessions.store';

const CHECKS_PER_SILENCE = 4;
const PROBE_TIMEOUT_MS = 5000;

export interface WatchedConnection {
  /** `pg` clears `readyForQuery` when it sends a statement, and sets it when the whole answer has come. */
  client: pg.ClientBase & { readyForQuery: boolean; connection: { stream: Socket } };
  pool: object;
  /** How many silences pass before the database is asked about it. */
  silencesBeforeAsking: number;
  /** After this long without an answer it is dropped, even if the database is still working on it. */
  maxSilenceMs: number;
  /** Unknown until its first statement has been answered, and in the embedded database. */
  sessionId?: string;
}

interface Traffic {
  bytes: number;
  silentChecks: number;
  /** At which of those the database was last asked about it. */
  askedAtCheck: number;
}

/**
 * Drops the connections that have gone silent, as they do in a failover. A timeout could not tell those from a slow
 * statement. So when an answer is overdue, this asks the database on a new connection whether it is still working on it.
 *
 * It reads the sockets' counters now and then, and costs a statement nothing. It counts its checks and not the time, so
 * a process that was frozen does not blame its connections.
 */
export class ConnectionWatch {
  private readonly connections = new Map<WatchedConnection, Traffic>();
  private readonly checkEveryMs: number;
  private timer: NodeJS.Timeout | undefined;
  private isProbing = false;
  private isUnreachable = false;

  /** Without a `connector` nothing is asked, and only `maxSilenceMs` drops a connection. */
  constructor(
    private readonly connector: Connector | undefined,
    silenceMs: number,
  ) {
    this.checkEveryMs = silenceMs / CHECKS_PER_SILENCE;
  }

  add(connection: WatchedConnection): void {
    this.connections.set(connection, { bytes: 0, silentChecks: 0, askedAtCheck: 0 });
    this.timer ??= setInterval(() => this.check(), this.checkEveryMs).unref();
    connection.client.once('end', () => {
      this.connections.delete(connection);
      if (this.connections.size > 0) return;
      clearInterval(this.timer);
      this.timer = undefined;
    });
  }

  /** While new connections get no answer either, work is refused at once and does not wait for one of its own. */
  refuseIfUnreachable(): void {
    if (!this.isUnreachable) return;
    void this.probe([]);
    throw timedOut('The database does not answer new connections');
  }

  private check(): void {
    const overdue: WatchedConnection[] = [];
    for (const [connection, traffic] of this.connections) {
      const bytes = bytesOf(connection);
      if (bytes === traffic.bytes && awaitsDatabase(connection)) traffic.silentChecks++;
      else Object.assign(traffic, { bytes, silentChecks: 0, askedAtCheck: 0 });
      const isOverdue =
        traffic.silentChecks - traffic.askedAtCheck >= connection.silencesBeforeAsking * CHECKS_PER_SILENCE;
      if (traffic.silentChecks * this.checkEveryMs > connection.maxSilenceMs) this.drop(connection);
      else if (isOverdue && !this.isProbing) {
        traffic.askedAtCheck = traffic.silentChecks;
        overdue.push(connection);
      }
    }
    if (overdue.length > 0) void this.probe(overdue);
  }

  /** Never rejects. */
  private async probe(overdue: readonly WatchedConnection[]): Promise<void> {
    if (this.isProbing || this.connector === undefined) return;
    this.isProbing = true;
    const bytesBefore = overdue.map(bytesOf);
    const stillSilent = (): WatchedConnection[] => overdue.filter((one, at) => bytesOf(one) === bytesBefore[at]);
    let client: pg.Client | undefined;
    try {
      client = await this.connector.connect(PROBE_TIMEOUT_MS);
      const working = await findWorkingSessions(client);
      this.isUnreachable = false;
      // The answer of a statement that has just ended may still be on its way.
      await pause(this.checkEveryMs);
      const dead = stillSilent().filter(({ sessionId = '' }) => !working.has(sessionId));
      // The database has not noticed either, and would keep their locks.
      await endSessions(client, this.dropWithIdleNeighbours(dead));
    } catch (error) {
      // A refusal, such as for too many connections, comes from a database that is alive and may be working.
      this.isUnreachable = !(error instanceof pg.DatabaseError);
      if (this.isUnreachable) this.dropWithIdleNeighbours(stillSilent());
    } finally {
      void client?.end();
      this.isProbing = false;
    }
  }

  /** The idle connections of a pool have probably died too, and each would fail one more request. Returns the sessions' ids. */
  private dropWithIdleNeighbours(dead: readonly WatchedConnection[]): string[] {
    const pools = new Set(dead.map(({ pool }) => pool));
    const idle = [...this.connections.keys()].filter(
      ({ pool, client }) => pools.has(pool) && client.readyForQuery && client.getTransactionStatus() === 'I',
    );
    const dropped = [...dead, ...idle];
    for (const connection of dropped) this.drop(connection);
    return dropped.flatMap(({ sessionId }) => sessionId ?? []);
  }

  /** `pg` then fails the connection's statement with this error, and its pool opens another. */
  private drop(connection: WatchedConnection): void {
    const silentMs = (this.connections.get(connection)?.silentChecks ?? 0) * this.checkEveryMs;
    connection.client.connection.stream.destroy(
      new Error(`Connection terminated, since the database had not answered for ${formatDuration(silentMs)}`),
    );
  }
}

function bytesOf({ client }: WatchedConnection): number {
  const { bytesRead, bytesWritten } = client.connection.stream;
  return bytesRead + bytesWritten;
}

/** One that has said goodbye waits for the database to close it. */
function awaitsDatabase({ client }: WatchedConnection): boolean {
  return !client.readyForQuery || client.connection.stream.writableEnded;
}
