// npm run migration -- NAME   writes the SQL that takes the migrations to prisma/schema, in steps that run online
// npm run migration -- --check   fails if any is needed, or if a migration would lock a large table for long
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { type Migration, parseMigration, readMigrations, startEmbeddedDatabase } from '@berthage/platform';
import { PrismaPg } from '@prisma/adapter-pg';
import { bindMigrationAwareSqlAdapterFactory, ColumnTypeEnum } from '@prisma/driver-adapter-utils';
import type { SchemaEngine } from '@prisma/schema-engine-wasm';
import type pg from 'pg';
import { findLongLocks } from './migrations/long-locks';
import { onlineSql } from './migrations/online-sql';

const SCHEMA = 'prisma/schema';
const MIGRATIONS = 'prisma/migrations';
const CHAR_OID = 18;
const TEXT_OID = 25;

interface EngineGlue {
  SchemaEngine: typeof SchemaEngine;
  __wbg_set_wasm(exports: object): void;
}
declare const WebAssembly: {
  instantiate(bytes: Uint8Array, imports: object): Promise<{ instance: { exports: { __wbindgen_start(): void } } }>;
};

/** Prisma's schema engine as WebAssembly, which unlike its binary needs no download. */
async function loadEngine(): Promise<typeof SchemaEngine> {
  const glue = (await import('@prisma/schema-engine-wasm/schema_engine_bg')) as unknown as EngineGlue;
  const bytes = readFileSync('node_modules/@prisma/schema-engine-wasm/schema_engine_bg.wasm');
  const { instance } = await WebAssembly.instantiate(bytes, { './schema_engine_bg.js': glue });
  glue.__wbg_set_wasm(instance.exports);
  instance.exports.__wbindgen_start();
  // Without this, a panic in the engine hangs.
  const set_message = (message: string): never => {
    throw new Error(message);
  };
  Object.assign(globalThis, { PRISMA_WASM_PANIC_REGISTRY: { set_message } });
  return glue.SchemaEngine;
}

/** The catalogue has columns of the type "char", which the engine needs and Prisma's adapter refuses. */
async function adapterFor(pool: pg.Pool): Promise<PrismaPg> {
  let charColumns: string[] = [];
  const query = pool.query.bind(pool);
  const queryAsText = async (config: pg.QueryConfig): Promise<pg.QueryResult> => {
    const result = await query(config);
    const fields = result.fields.filter(({ dataTypeID }) => dataTypeID === CHAR_OID);
    for (const field of fields) field.dataTypeID = TEXT_OID;
    charColumns = fields.map((field) => field.name);
    return result;
  };
  const factory = new PrismaPg(Object.assign(pool, { query: queryAsText }));
  const adapter = await factory.connect();
  const queryRaw = adapter.queryRaw.bind(adapter);
  adapter.queryRaw = async (sql) => {
    const result = await queryRaw(sql);
    const columnTypes = result.columnTypes.map((type, at) =>
      charColumns.includes(result.columnNames[at] ?? '') ? ColumnTypeEnum.Character : type,
    );
    return { ...result, columnTypes };
  };
  return Object.assign(factory, { connect: () => Promise.resolve(adapter) });
}

/** What Prisma would run to take the database to the schema. */
async function missingSql(pool: pg.Pool): Promise<string | undefined> {
  const files = readdirSync(SCHEMA).map((path) => ({ path, content: readFileSync(join(SCHEMA, path), 'utf8') }));
  const adapter = bindMigrationAwareSqlAdapterFactory(await adapterFor(pool));
  const engine = await (
    await loadEngine()
  ).new({ datamodels: files.map(({ path, content }) => [path, content]) }, () => undefined, adapter);
  const { exitCode, stdout } = await engine.diff({
    from: { tag: 'schemaDatasource', files, configDir: 'prisma' },
    to: { tag: 'schemaDatamodel', files },
    script: true,
    exitCode: true,
    filters: { externalTables: [], externalEnums: [] },
  });
  return exitCode === 0 ? undefined : onlineSql(stdout ?? '');
}

const name = process.argv[2] ?? '';
if (name !== '--check' && !/^[a-z0-9_]+$/.test(name)) {
  console.error('Usage: npm run migration -- NAME (lowercase, with underscores) | --check');
  process.exit(2);
}

const scratch = mkdtempSync(join(tmpdir(), 'berthage-schema-'));
const database = await startEmbeddedDatabase(join(scratch, 'database'), pathToFileURL('dist/embedded-database.js'));
const pool = database.address.pool(1);
const applyAndCheck = (migrations: Migration[]): Promise<string[]> =>
  database.address.inSession((session) => findLongLocks(session, migrations));
try {
  const problems = await applyAndCheck(readMigrations(MIGRATIONS));
  const sql = await missingSql(pool);
  if (sql === undefined) {
    console.log('The schema and the migrations agree.');
  } else if (name === '--check') {
    problems.push(`${SCHEMA} differs from the migrations. "npm run migration -- NAME" would write:\n\n${sql}`);
  } else {
    const fullName = `${new Date().toISOString().replace(/\D/g, '').slice(0, 14)}_${name}`;
    mkdirSync(join(MIGRATIONS, fullName));
    writeFileSync(join(MIGRATIONS, fullName, 'migration.sql'), sql);
    console.log(`Wrote ${MIGRATIONS}/${fullName}/migration.sql`);
    // Some changes, such as a column's new type, have no safe form that could be written without knowing the data.
    problems.push(...(await applyAndCheck([parseMigration(fullName, sql)])));
  }
  for (const problem of problems) console.error(problem);
  if (problems.length > 0) process.exitCode = 1;
} finally {
  await pool.end();
  await database.stop();
  rmSync(scratch, { recursive: true, force: true });
}
