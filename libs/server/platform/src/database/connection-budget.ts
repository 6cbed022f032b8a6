/** How the default number of connections is divided, apart from the two that are always set aside. */
const SHARES = { general: 10, hotPath: 8, jobs: 4, heartbeats: 4, uploads: 2 };
/** One holds the controller's lock, and one checks on silent connections. */
const SET_ASIDE = 2;

export const DEFAULT_CONNECTIONS = 30;
export const LEAST_CONNECTIONS = 10;
/** One process has no use for more, whatever the setting allows. */
const MOST_CONNECTIONS = 1000;

type Kind = keyof typeof SHARES;

/** The most connections that each kind of work may have open. `queue` is for BullMQ, if that runs on PostgreSQL. */
export type ConnectionBudget = Record<Kind | 'queue', number>;

/** Divides `total` in the proportions of `SHARES`, and gives each kind at least one. */
export function divideConnections(total = DEFAULT_CONNECTIONS, { hasQueue = false } = {}): ConnectionBudget {
  // One of the queue's connections only listens.
  const budget = { general: 1, hotPath: 1, jobs: 1, heartbeats: 1, uploads: 1, queue: total < 20 ? 2 : 3 };
  const kinds = Object.keys(SHARES) as Kind[];
  const fill = (kind: Kind): number => budget[kind] / SHARES[kind];
  for (
    let left = Math.min(total, MOST_CONNECTIONS) - SET_ASIDE - kinds.length - (hasQueue ? budget.queue : 0);
    left > 0;
    left--
  )
    budget[kinds.reduce((emptiest, kind) => (fill(kind) < fill(emptiest) ? kind : emptiest))]++;
  return budget;
}
