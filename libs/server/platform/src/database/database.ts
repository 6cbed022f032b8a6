import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '../generated/client';
import { DatabaseAddress } from './connection';
import { PoolShare, type ShareLimits } from './pool-share';
import { preparedNameOf } from './statement';

export { afterCommit, type Queries, type Slot } from './pool-share';

const SHARES = {
  general: { connections: 10, connectionsPerOwner: 4 },
  /** A project's jobs would take turns at its lock anyway. */
  jobs: { connections: 4, connectionsPerOwner: 1 },
  heartbeats: { connections: 4, connectionsPerOwner: 2 },
  uploads: { connections: 2, connectionsPerOwner: 1, isSlow: true },
} satisfies Record<string, ShareLimits>;

/** One pool, divided so that no kind of work can starve another. Whatever has no share of its own uses the general one. */
@Injectable()
export class Database extends PoolShare implements OnApplicationShutdown {
  readonly jobs: PoolShare;
  /** For all that decides whether a worker counts as alive. */
  readonly heartbeats: PoolShare;
  /** For storing an artifact, which holds its connection for seconds. */
  readonly uploads: PoolShare;

  constructor(address: DatabaseAddress) {
    const pool = address.servingPool(Object.values(SHARES).reduce((sum, share) => sum + share.connections, 0));
    const adapter = new PrismaPg(pool, {
      disposeExternalPool: true,
      // The embedded database is one session, in which names from different connections would collide.
      statementNameGenerator: address.config.connectionString ? ({ sql }) => preparedNameOf(sql) : undefined,
    });
    // With any other format, Prisma takes a stack trace for every query, in case it fails.
    const client = new PrismaClient({ adapter, errorFormat: 'minimal' });
    super(client, address, SHARES.general);
    this.jobs = new PoolShare(client, address, SHARES.jobs);
    this.heartbeats = new PoolShare(client, address, SHARES.heartbeats);
    this.uploads = new PoolShare(client, address, SHARES.uploads);
  }

  async onApplicationShutdown(): Promise<void> {
    await this.client.$disconnect();
  }
}
