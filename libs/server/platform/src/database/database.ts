import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { PrismaPg } from '@prisma/adapter-pg';
import { PrismaClient } from '../generated/client';
import { DatabaseAddress } from './connection';
import { PoolShare, type ShareLimits } from './pool-share';
import { preparedNameOf } from './statement';

export { afterCommit, type Queries, type Slot } from './pool-share';

/** One owner gets only a `part` of the connections, and always one. */
function limits(connections: number, part: number): ShareLimits {
  return { connections, connectionsPerOwner: Math.max(1, Math.floor(connections * part)) };
}

/** One pool, divided so that no kind of work can starve another. Whatever has no share of its own uses the general one. */
@Injectable()
export class Database extends PoolShare implements OnApplicationShutdown {
  readonly jobs: PoolShare;
  /** For all that decides whether a worker counts as alive. */
  readonly heartbeats: PoolShare;
  /** For storing an artifact, which holds its connection for seconds. */
  readonly uploads: PoolShare;

  constructor(address: DatabaseAddress) {
    const { general, jobs, heartbeats, uploads } = address.connections;
    const pool = address.servingPool(general + jobs + heartbeats + uploads);
    const adapter = new PrismaPg(pool, {
      disposeExternalPool: true,
      schema: address.config.schema,
      // The embedded database is one session, in which names from different connections would collide.
      statementNameGenerator: address.isEmbedded ? undefined : ({ sql }) => preparedNameOf(sql),
    });
    // With any other format, Prisma takes a stack trace for every query, in case it fails.
    const client = new PrismaClient({ adapter, errorFormat: 'minimal' });
    super(client, address, limits(general, 0.4));
    // A project's jobs would take turns at its lock anyway.
    this.jobs = new PoolShare(client, address, { connections: jobs, connectionsPerOwner: 1 });
    this.heartbeats = new PoolShare(client, address, limits(heartbeats, 0.5));
    this.uploads = new PoolShare(client, address, { connections: uploads, connectionsPerOwner: 1, isSlow: true });
  }

  async onApplicationShutdown(): Promise<void> {
    await this.client.$disconnect();
  }
}
