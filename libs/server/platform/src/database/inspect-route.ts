import { CONNECT_TIMEOUT_MS, type Connector } from './libpq/connector';
import type { Client } from './libpq/log-in';
import { describeBackend, markSessionAsChanged } from './sessions.store';

/** What lies between this process and the database, and where its tables go. */
export interface DatabaseRoute {
  /** A `session` pooler keeps each client on one of PostgreSQL's sessions. A `transaction` pooler moves it between them. */
  pooler: 'none' | 'session' | 'transaction';
  isEncrypted: boolean;
  /** The first in the search path that exists. */
  schema: string | null;
}

/** Unlike a pool's connections, these change no setting, since a transaction pooler would pass that on to its other clients. */
export function inspectRoute(connector: Connector): Promise<DatabaseRoute> {
  return connector.withClient(async (client) => {
    const { pid, schema } = await describeBackend(client);
    const route = { isEncrypted: Boolean(client.config.ssl), schema };
    if (pid === client.processID) return { ...route, pooler: 'none' };
    const keepsSessions = await connector.withClient((other) => keepTheirSessions(client, other));
    return { ...route, pooler: keepsSessions ? 'session' : 'transaction' };
  });
}

/** How many of `wanted` clients get a session at the same time. A full pooler accepts the others, and leaves them waiting. */
export async function countSessionsOnOffer(connector: Connector, wanted: number): Promise<number> {
  if (wanted === 0) return 0;
  const holdAndCountOn = async (client: Client): Promise<number> => {
    await describeBackend(client);
    return 1 + (await countSessionsOnOffer(connector, wanted - 1));
  };
  return connector.withClient(holdAndCountOn, CONNECT_TIMEOUT_MS / 2).catch(() => 0);
}

/**
 * A transaction pooler that hands out its latest free session gives both clients the same one. One that goes round its
 * sessions gives a client another one when it asks twice in a row.
 */
async function keepTheirSessions(one: Client, other: Client): Promise<boolean> {
  for (const client of [one, other]) await markSessionAsChanged(client);
  const clientOfPid = new Map<number, Client>();
  for (const client of [one, one, other, other, one, other, one, other]) {
    const { pid } = await describeBackend(client);
    if ((clientOfPid.get(pid) ?? client) !== client) return false;
    clientOfPid.set(pid, client);
  }
  return clientOfPid.size === 2;
}
