import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { cleanEnv, runCli } from '../support/cli';
import { emptyDatabase } from '../support/databases';
import { sql } from '../support/services/services';
import { finish } from './data-set/finish';

const FOLDER = resolve('test/compatibility/data-sets');
const names = readdirSync(FOLDER);
const expectedOf = (name) => JSON.parse(readFileSync(join(FOLDER, name, 'expected.json'), 'utf8'));

function cli(args, env) {
  const home = mkdtempSync(join(tmpdir(), 'berthage-test-'));
  onTestFinished(() => rmSync(home, { recursive: true, force: true }));
  return runCli(args, { env: cleanEnv(home, env), cwd: home });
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

// PostgreSQL opens only the files of its own major version, so a PGlite that changes it needs a conversion first.
test('the embedded database is of the version that wrote the released data folders', () => {
  const wasm = readFileSync('node_modules/@electric-sql/pglite/dist/pglite.wasm', 'latin1');
  const [, major] = /PostgreSQL (\d+)\.\d+/.exec(wasm);
  for (const name of names) expect(major).toBe(expectedOf(name).embeddedVersion);
});

test('a server refuses a database that a newer one has migrated, and changes nothing', async () => {
  const url = await emptyDatabase();
  expect((await cli(['restore', join(FOLDER, 'format-1/backup.gz')], { DATABASE_URL: url })).code).toBe(0);
  await sql(
    url,
    `INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at) VALUES ('1', '1', '29990101000000_later', now())`,
  );
  const workers = await sql(url, 'SELECT * FROM workers ORDER BY id');

  expect(await cli('server --port 0', { DATABASE_URL: url })).toEqual({
    code: 1,
    stdout: '',
    stderr:
      'The database is from a newer Berthage: this version lacks its migration 29990101000000_later. Nothing was changed. Upgrade Berthage, or restore a backup from before the upgrade.\n',
  });
  expect(await sql(url, 'SELECT * FROM workers ORDER BY id')).toEqual(workers);
});
