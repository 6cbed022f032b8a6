import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { PrismaPg } from '@prisma/adapter-pg';
import { type Prisma, PrismaClient } from '../generated/client';
import { DatabaseAddress } from './connection';
import { preparedNameOf } from './statement';

/** What stores query through: an open transaction, or the database itself for a single statement. */
export type Queries = Prisma.TransactionClient;

const pendingEffects = new WeakMap<Queries, (() => void)[]>();

/** Runs `effect` once the transaction has committed, or at once outside of one. */
export function afterCommit(tx: Queries, effect: () => void): void {
  const effects = pendingEffects.get(tx);
  if (effects) effects.push(effect);
  else effect();
}

@Injectable()
export class Database implements OnApplicationShutdown {
  private readonly client: PrismaClient;

  constructor(address: DatabaseAddress) {
    // A server that freezes in mid-transaction must not keep a project's lock for ever.
    const timeout = address.config.connectionString ? "SET idle_in_transaction_session_timeout = '15s'" : '';
    const pool = address.pool(12, timeout);
    const adapter = new PrismaPg(pool, {
      disposeExternalPool: true,
      // The embedded database is one session, in which names from different connections would collide.
      statementNameGenerator: address.config.connectionString ? ({ sql }) => preparedNameOf(sql) : undefined,
    });
    // With any other format, Prisma takes a stack trace for every query, in case it fails.
    this.client = new PrismaClient({ adapter, errorFormat: 'minimal' });
  }

  get queries(): Queries {
    return this.client;
  }

  /** `work` must await only its own queries: the embedded database serves nobody else while a transaction is open. */
  async transaction<Result>(work: (tx: Queries) => Promise<Result>): Promise<Result> {
    const effects: (() => void)[] = [];
    const result = await this.client.$transaction(
      (tx) => {
        pendingEffects.set(tx, effects);
        return work(tx);
      },
      { maxWait: 10_000, timeout: 120_000 },
    );
    for (const effect of effects) effect();
    return result;
  }

  async onApplicationShutdown(): Promise<void> {
    await this.client.$disconnect();
  }
}
