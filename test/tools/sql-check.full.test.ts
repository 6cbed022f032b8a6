import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { DatabaseAddress, migrate } from '@berthage/platform';
import { beforeAll, expect, test } from 'vitest';
import { checkSql } from '../../tools/sql-check/check-sql';
import { Source } from '../../tools/sql-check/source';
import { emptyDatabase } from '../support/databases';

const PREAMBLE = `
  import { type DatabaseAddress, type NoParameters, Prisma, type Queries, Statement } from '@berthage/platform';
  declare const db: Queries;`;
const LINE_OF_CODE = 4;

let statements = 0;
const statement = (types, sql) => `new Statement${types && `<${types}>`}('s${++statements}', \`${sql}\`)`;
const selects = (row, columns) => statement(`NoParameters, ${row}`, `SELECT ${columns} FROM runs`);
const filters = (parameters, condition) => statement(parameters, `SELECT FROM runs WHERE ${condition}`);

/** Each is a file of a made-up module: a store of `runs`, unless it says otherwise. One with no `fault` must pass. */
const CASES = Object.entries({
  'a statement made of constants, with types that fit': {
    code: `const LIMIT = 5 * 2; ${statement(
      `{ ids: readonly string[]; status?: 'held' | 'queued'; size: string; since: Date },
       { status: string; error: string | null; size: unknown; tools: string[]; suspect: boolean; bytes: Uint8Array }`,
      `SELECT status, error, size, ARRAY[workflow] AS tools, suspect, ''::bytea AS bytes FROM runs
       WHERE id = ANY(@ids) AND status = @status AND size @> @size AND created_at > @since LIMIT \${LIMIT}`,
    )}`,
  },
  'SQL that is not constant': { code: statement('', 'SELECT ${Math.random()}'), fault: /must be constant/ },
  'a name used twice': { code: `new Statement('a', 'SELECT'); new Statement('a', 'SELECT')`, fault: /a: .* is taken/ },
  'SQL that PostgreSQL refuses': { code: filters('', 'colour = 1'), fault: /column "colour" does not exist/ },

  'a parameter that the type lacks': { code: filters('', 'id = @id'), fault: /SQL has the parameter id/ },
  'a parameter that the SQL lacks': { code: filters('{ id: string }', 'true'), fault: /type has the parameter id/ },
  'a column that the type lacks': {
    code: selects('{ id: string }', 'id, attempt'),
    fault: /SQL has the column attempt/,
  },
  'a column that the SQL lacks': { code: selects('{ id: string; n: number }', 'id'), fault: /type has the column n/ },
  'a parameter of the wrong type': {
    code: filters('{ since: string }', 'created_at > @since'),
    fault: /@since is timestamp with time zone in PostgreSQL and string in TypeScript/,
  },
  'one value for an array': { code: filters('{ ids: string }', 'id = ANY(@ids)'), fault: /text\[\] .* string in/ },
  'an object for JSON': { code: filters('{ size: object }', 'size = @size'), fault: /JSON.stringify/ },
  'a word that the enum lacks': { code: filters(`{ is: 'held' | 'lost' }`, 'status = @is'), fault: /run_status/ },
  'a column of the wrong type': { code: selects('{ attempt: string }', 'attempt'), fault: /integer .* string in/ },
  'a union that lacks a label': { code: selects(`{ status: 'held' }`, 'status'), fault: /run_status \(queued/ },
  'a bigint result': { code: selects('{ count: number }', 'count(*)'), fault: /bigint .* cast it/ },
  'a numeric result': { code: selects('{ avg: number }', 'avg(attempt)'), fault: /numeric .* cast it/ },
  'a nullable column without null': { code: selects('{ error: string }', 'error'), fault: /runs.error can be null/ },
  'a nullable column that is marked': { code: selects('{ error: string }', 'error /* not null */') },

  'a Prisma call in a service': { file: 'service', code: 'db.run.count()', fault: /belongs in a \*.store.ts/ },
  'a model under another name': { file: 'service', code: 'const { run } = db; run.count()', fault: /belongs in/ },
  'a statement in a service': { file: 'service', code: filters('', 'true'), fault: /belongs in/ },
  'a statement run by a service': { file: 'service', code: '(s: Statement) => s.execute(db, {})', fault: /belongs in/ },
  'a raw query': { code: 'db.$queryRaw`SELECT 1`', fault: /must be a Statement/ },
  'a fragment of Prisma': { code: 'Prisma.sql`true`', fault: /must be a Statement/ },
  'a query on a session': {
    code: `(address: DatabaseAddress) => address.inSession((session) => session.query('SELECT 1'))`,
    fault: /must be a Statement/,
  },

  "a statement that writes another's table": {
    code: statement('', 'WITH w AS (UPDATE workers SET exited_at = now()) SELECT FROM runs'),
    fault: /runs writes workers, which workers owns/,
  },
  "a Prisma call that deletes from another's table": {
    code: 'db.worker.deleteMany()',
    fault: /runs deletes from workers/,
  },
  'a nested write': {
    module: 'recovery',
    code: `db.incident.update({ where: { id: '' }, data: { environment: { update: { name: '' } } } })`,
    fault: /recovery writes environments/,
  },
  'a delete by retention': { module: 'retention', code: statement('', 'DELETE FROM runs') },
  'an update by retention': {
    module: 'retention',
    code: statement('{ id: string }', 'WITH w AS (UPDATE runs SET attempt = 0 WHERE id = @id) DELETE FROM runs'),
    fault: /retention writes runs/,
  },
  "a read of an imported module's table": { module: 'fleet', code: `import '@berthage/catalogue'; db.size.count()` },
  'a read with no dependence': { code: statement('', 'SELECT FROM sizes'), fault: /Name catalogue in implicitDep/ },
  'a read through a relation that a constant names': {
    module: 'recovery',
    code: 'const include = { environment: { include: { workers: true } } }; db.incident.findMany({ include })',
    fault: /recovery reads workers/,
  },
  "a read of a later module's table": { code: 'db.incident.count()', fault: /runs may not depend on it/ },
}).map(([name, { module = 'runs', file = 'store', code, fault }], at) => ({
  name,
  path: `libs/server/${module}/src/case-${at}.${file}.ts`,
  code,
  fault,
}));

let faults;

beforeAll(async () => {
  const address = new DatabaseAddress({ connectionString: await emptyDatabase() });
  await migrate(address, 'prisma/migrations');
  const root = mkdtempSync(join(tmpdir(), 'berthage-sql-check-'));
  const write = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  };
  try {
    for (const { path, code } of CASES) write(path, `${PREAMBLE}\n${code}`);
    write('libs/server/runs/project.json', JSON.stringify({ implicitDependencies: ['workers', 'recovery'] }));
    write('libs/server/recovery/project.json', JSON.stringify({ implicitDependencies: ['projects'] }));
    write('libs/server/retention/project.json', JSON.stringify({ implicitDependencies: ['runs'] }));
    faults = await address.inSession((session) => checkSql(new Source(root), session));
  } finally {
    rmSync(root, { recursive: true });
  }
});

for (const { name, path, fault } of CASES) {
  test(`the SQL check ${fault ? 'reports' : 'accepts'} ${name}`, () => {
    const expected = fault ? [{ file: path, line: LINE_OF_CODE, message: expect.stringMatching(fault) }] : [];
    expect(faults.filter(({ file }) => file === path)).toEqual(expected);
  });
}
