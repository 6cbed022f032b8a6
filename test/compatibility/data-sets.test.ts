import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { cleanEnv, runCliAlone } from '../support/cli';
import { emptyDatabase } from '../support/databases';
import { sql } from '../support/services/services';
import { finish } from './data-set/finish';

const FOLDER = resolve('test/compatibility/data-sets');
const names = readdirSync(FOLDER);
const expectedOf = (name) => JSON.parse(readFileSync(join(FOLDER, name, 'expected.json'), 'utf8'));

const home = mkdtempSync(join(tmpdir(), 'berthage-test-'));
afterAll(() => rmSync(home, { recursive: true }));

function cli(args, env) {
  return runCliAlone(args, { env: cleanEnv(home, env) });
}

/** As if the upgrade had taken no time. Otherwise the stored runs would pass their deadlines as the data set ages. */
async function bringForward(url, since) {
  const updates = await sql(
    url,
    `SELECT format('UPDATE %I SET %s', table_name, string_agg(format('%1$I = %1$I + %2$L::interval', column_name, now() - $1::timestamptz), ', ')) AS text
     FROM information_schema.columns
     WHERE table_schema = 'public' AND data_type = 'timestamp with time zone' AND (table_name, column_name) NOT IN
       (SELECT table_name, column_name FROM information_schema.key_column_usage)
     GROUP BY table_name`,
    [since],
  );
  await sql(url, ['SET session_replication_role = replica', ...updates.map(({ text }) => text)].join(';'));
}

test('the data set of the first release is still there', () => {
  expect(names).toContain('format-1');
});

test.each(names)('the data set %s opens, and its runs finish on the SDKs that they began with', async (name) => {
  const url = await emptyDatabase();
  const restored = await cli(['restore', join(FOLDER, name, 'backup.gz'), '--json'], { DATABASE_URL: url });
  expect(restored).toMatchObject({ code: 0, stderr: '' });
  await bringForward(url, JSON.parse(restored.stdout).createdAt);
  await finish(url, expectedOf(name));
});

test('a backup of a restored data set can be restored in turn, and has the same runs', async () => {
  const [first, second, file] = [await emptyDatabase(), await emptyDatabase(), join(home, 'again.gz')];
  await cli(['restore', join(FOLDER, 'format-1/backup.gz')], { DATABASE_URL: first });
  expect(await cli(['backup', file], { DATABASE_URL: first })).toMatchObject({ code: 0 });
  expect(await cli(['restore', file], { DATABASE_URL: second })).toMatchObject({ code: 0 });
  const runsIn = (url) => sql(url, 'SELECT runs::text FROM runs ORDER BY id');
  expect(await runsIn(first)).not.toEqual([]);
  expect(await runsIn(second)).toEqual(await runsIn(first));
});

// PostgreSQL opens only the files of its own major version, so a PGlite that changes it needs a conversion first.
test('the embedded database is of the version that wrote the released data folders', () => {
  const wasm = readFileSync('node_modules/@electric-sql/pglite/dist/pglite.wasm', 'latin1');
  const [, major] = /PostgreSQL (\d+)\.\d+/.exec(wasm);
  for (const name of names) expect(major).toBe(expectedOf(name).embeddedVersion);
});
