import type pg from 'pg';
import type { Queries } from './pool-share';

/** The parameters of a statement that has none. */
export type NoParameters = Record<string, never>;

const NAMED_PARAMETER = /(?<![\w@])@([a-z]\w*)/gi;

/** PostgreSQL knows only numbered parameters. A name that is used twice gets one number. */
export function numberParameters(sql: string): { text: string; parameterNames: string[] } {
  const parameterNames = [...new Set(Array.from(sql.matchAll(NAMED_PARAMETER), ([name]) => name.slice(1)))];
  const text = sql.replace(NAMED_PARAMETER, (_, name: string) => `$${parameterNames.indexOf(name) + 1}`);
  return { text, parameterNames };
}

/** The names of the statements that stay prepared, by their text, which is all that Prisma passes on to its driver. */
const preparedNames = new Map<string, string>();

/** The empty name is PostgreSQL's for a statement that is parsed and planned each time. */
export function preparedNameOf(text: string): string {
  return preparedNames.get(text) ?? '';
}

/**
 * Plain SQL with a name and named parameters (`@runId`). `npm run check` prepares every statement in a real database and
 * compares what PostgreSQL says of its parameters and columns with the two types, so `sql` must be a constant.
 *
 * Parsing and planning a lookup take several times as long as running it. With `staysPrepared`, each connection keeps the plan.
 * That suits a frequent statement that finds its rows by a key, and that names its columns: one that ends in `table.*` would
 * fail once a migration has added a column.
 */
export class Statement<Parameters extends object = NoParameters, Row extends object = never> {
  readonly text: string;
  private readonly parameterNames: (keyof Parameters)[];

  constructor(
    readonly name: string,
    sql: string,
    { staysPrepared = false } = {},
  ) {
    const { text, parameterNames } = numberParameters(sql);
    // The name shows in pg_stat_activity and in the slow-query log, where it leads back to the code.
    this.text = `/* ${name} */ ${text}`;
    this.parameterNames = parameterNames as (keyof Parameters)[];
    if (staysPrepared) preparedNames.set(this.text, name);
  }

  values(parameters: Parameters): unknown[] {
    return this.parameterNames.map((name) => parameters[name] ?? null);
  }

  rows(db: Queries, parameters: Parameters): Promise<Row[]> {
    return db.$queryRawUnsafe<Row[]>(this.text, ...this.values(parameters));
  }

  async first(db: Queries, parameters: Parameters): Promise<Row | undefined> {
    return (await this.rows(db, parameters))[0];
  }

  /** For a statement that always gives a row. */
  async one(db: Queries, parameters: Parameters): Promise<Row> {
    const row = await this.first(db, parameters);
    if (row === undefined) throw new Error(`The statement ${this.name} gave no row`);
    return row;
  }

  /** On a plain connection, for commands that reach a database without Prisma. */
  async rowsOn(session: pg.ClientBase | pg.Pool, parameters: Parameters): Promise<Row[]> {
    return (await session.query<Row>(this.text, this.values(parameters))).rows;
  }

  /** Resolves with the number of rows that the statement changed or selected. */
  execute(db: Queries, parameters: Parameters): Promise<number> {
    return db.$executeRawUnsafe(this.text, ...this.values(parameters));
  }
}
