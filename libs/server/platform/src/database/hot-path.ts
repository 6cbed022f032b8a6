import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type pg from 'pg';
import { Settings } from '../settings';
import { DatabaseAddress } from './connection';
import type { Statement } from './statement';

// These statements reach every row through an index. Their plans are made once, perhaps while the tables are still
// empty, so the planner is told not to settle on a scan that will be slow when they have grown.
const INDEX_PLANS_ONLY = `SET plan_cache_mode = force_generic_plan; SET enable_bitmapscan = off;
  SET enable_hashjoin = off; SET enable_mergejoin = off`;

/**
 * Prepared statements on a pool of their own, for the few queries that every run makes, and those that an idle server
 * repeats twice a second. Prisma would double their cost.
 */
@Injectable()
export class HotPath implements OnApplicationShutdown {
  private readonly pool: pg.Pool;

  constructor(
    address: DatabaseAddress,
    private readonly settings: Settings,
  ) {
    this.pool = address.pool(8, settings.isEmbedded ? '' : INDEX_PLANS_ONLY);
  }

  async run<Parameters extends object, Row extends object>(
    statement: Statement<Parameters, Row>,
    parameters: Parameters,
  ): Promise<Row[]> {
    // The embedded database is one session, in which names from different connections would collide.
    const name = this.settings.isEmbedded ? undefined : statement.name;
    const result = await this.pool.query<Row>({ name, text: statement.text, values: statement.values(parameters) });
    return result.rows;
  }

  async onApplicationShutdown(): Promise<void> {
    await this.pool.end();
  }
}

/** Prisma keeps the database's own error under `meta`. */
export function isUniqueViolation(error: unknown): boolean {
  const { code, meta } = error as {
    code?: unknown;
    meta?: { driverAdapterError?: { cause?: { originalCode?: unknown } } };
  };
  return (meta?.driverAdapterError?.cause?.originalCode ?? code) === '23505';
}
