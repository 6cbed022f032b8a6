import type { Prisma, PrismaClient } from '../generated/client';
import type { DatabaseAddress } from './connection';
import { KeyedSemaphore } from './keyed-semaphore';
import { CONNECT_TIMEOUT_MS } from './libpq/connector';
import { LockRetries } from './lock-retries';
import { Statement } from './statement';

/** What stores query through: an open transaction, or the database itself for a single statement. */
export type Queries = Prisma.TransactionClient;

const pendingEffects = new WeakMap<Queries, (() => void)[]>();

/** Runs `effect` once the transaction has committed, or at once outside of one. */
export function afterCommit(tx: Queries, effect: () => void): void {
  const effects = pendingEffects.get(tx);
  if (effects) effects.push(effect);
  else effect();
}

/** A place that others are waiting for, such as one of the few in which jobs run. */
export interface Slot {
  readonly isHeld: boolean;
  /** Frees the place, while the work goes on without it. */
  leave(): void;
}

export interface TransactionOptions {
  /** Whose work it is, usually a project's id. One owner gets only some of the connections. */
  owner: string;
  /** It is left as soon as the transaction would have to wait, for a lock or for its owner's turn. */
  slot?: Slot | undefined;
  /** How long to wait for locks, if not as long as the database's timeout. */
  lockWaitMs?: number;
}

export interface ShareLimits {
  connections: number;
  connectionsPerOwner: number;
  /** Whether work may wait for a connection for as long as for a lock, because the work before it takes long. */
  isSlow?: boolean;
}

/** The least that PostgreSQL allows, since 0 means no limit. */
const WAIT_FOR_NO_LOCK = new Statement('wait-for-no-lock', `SELECT FROM set_config('lock_timeout', '1ms', true)`);

/** Some of the pool's connections, for one kind of work, which can neither take more nor be left with fewer. */
export class PoolShare {
  readonly queries: Queries;
  /** Called when a transaction has done all its waiting and is about to begin. It throws to prevent that. */
  beforeEachTransaction: (() => Promise<unknown>) | undefined;
  private readonly connections: KeyedSemaphore;
  private readonly retries: LockRetries;
  private readonly timeoutMs: number;
  private readonly connectionWaitMs: number;

  constructor(
    protected readonly client: PrismaClient,
    private readonly address: DatabaseAddress,
    { connections, connectionsPerOwner, isSlow }: ShareLimits,
  ) {
    this.connections = new KeyedSemaphore(connections);
    this.retries = new LockRetries(connectionsPerOwner);
    this.timeoutMs = address.deadlines.timeoutMs;
    this.connectionWaitMs = isSlow ? this.timeoutMs : CONNECT_TIMEOUT_MS;
    const runAlone = (statement: () => Promise<unknown>): Promise<unknown> =>
      this.retries.runUnowned(() => this.withConnection(statement), this.timeoutMs);
    this.queries = client.$extends({
      query: { $allOperations: ({ args, query }) => runAlone(() => query(args)) },
    }) as unknown as Queries;
  }

  /**
   * `work` starts again if it meets a lock, so whatever it does outside the database belongs in `afterCommit`. It must
   * await only its own queries: the embedded database serves nobody else while a transaction is open.
   */
  transaction<Result>(work: (tx: Queries) => Promise<Result>, options?: TransactionOptions): Promise<Result> {
    const tryOnce = (): Promise<Result> => this.withConnection(() => this.commit(work, options?.slot));
    if (options === undefined) return this.retries.runUnowned(tryOnce, this.timeoutMs);
    const { owner, slot, lockWaitMs = this.timeoutMs } = options;
    return this.retries.run(tryOnce, { owner, deadline: Date.now() + lockWaitMs, onWait: () => slot?.leave() });
  }

  private withConnection<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.connections.run('', this.connectionWaitMs, () => {
      this.address.watch.refuseIfUnreachable();
      return work();
    });
  }

  private async commit<Result>(work: (tx: Queries) => Promise<Result>, slot: Slot | undefined): Promise<Result> {
    await this.beforeEachTransaction?.();
    const effects: (() => void)[] = [];
    const result = await this.client.$transaction(
      async (tx) => {
        pendingEffects.set(tx, effects);
        if (slot?.isHeld) await WAIT_FOR_NO_LOCK.execute(tx, {});
        return work(tx);
      },
      { maxWait: CONNECT_TIMEOUT_MS, timeout: this.timeoutMs },
    );
    for (const effect of effects) effect();
    return result;
  }
}
