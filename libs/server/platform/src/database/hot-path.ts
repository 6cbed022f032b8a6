import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type pg from 'pg';
import { Settings } from '../settings';
import { DatabaseAddress } from './connection';
import { LockRetries } from './lock-retries';
import type { Statement } from './statement';

// These statements reach every row through an index. Their plans are made once, perhaps while the tables are still
// empty, so the planner is told not to settle on a scan that will be slow when they have grown.
const INDEX_PLANS_ONLY = `SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off;
  SET enable_hashjoin = off; SET enable_mergejoin = off`;

const CONNECTIONS_PER_OWNER = 2;

/**
 * Prepared statements on a pool of their own, for the few queries that every run makes, and those that an idle server
 * repeats twice a second. Prisma would double their cost.
 */
@Injectable()
export class HotPath implements OnApplicationShutdown {
  private readonly pool: pg.Pool;
  private readonly retries = new LockRetries(CONNECTIONS_PER_OWNER);

  constructor(
    private readonly address: DatabaseAddress,
    private readonly settings: Settings,
  ) {
    this.pool = address.servingPool(address.connections.hotPath, settings.isEmbedded ? '' : INDEX_PLANS_ONLY);
  }

  /** Name the `owner` if the statement is likely to meet a lock. It then takes turns with that owner's others from the start. */
  run<Parameters extends object, Row extends object>(
    statement: Statement<Parameters, Row>,
    parameters: Parameters,
    owner?: string,
  ): Promise<Row[]> {
    const { timeoutMs } = this.address.deadlines;
    const work = (): Promise<Row[]> => this.tryOnce(statement, parameters);
    return owner === undefined
      ? this.retries.runUnowned(work, timeoutMs)
      : this.retries.run(work, { owner, deadline: Date.now() + timeoutMs });
  }

  /** Rejects if the statement meets a lock that is not freed in a moment. */
  async tryOnce<Parameters extends object, Row extends object>(
    statement: Statement<Parameters, Row>,
    parameters: Parameters,
  ): Promise<Row[]> {
    this.address.watch.refuseIfUnreachable();
    // The embedded database is one session, in which names from different connections would collide.
    const name = this.settings.isEmbedded ? undefined : statement.name;
    const result = await this.pool.query<Row>({ name, text: statement.text, values: statement.values(parameters) });
    return result.rows;
  }

  async onApplicationShutdown(): Promise<void> {
    await this.pool.end();
  }
}
