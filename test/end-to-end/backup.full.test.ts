import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { PGlite } from '@electric-sql/pglite';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { fill, FILL_OPTIONS } from '../compatibility/data-set/fill';
import { finish } from '../compatibility/data-set/finish';
import { BIN, cleanEnv, runCliAlone } from '../support/cli';
import { emptyDatabase } from '../support/databases';
import { useInstallation } from '../support/fixtures';
import { tokenOf } from '../support/installation';
import { sql } from '../support/services/services';
import { endProcess, times, until } from '../support/wait';

const site = useInstallation({ ...FILL_OPTIONS, embedded: true });
const file = (name) => join(site.folder, name);
const here = (args, input) => runCliAlone(args, { env: cleanEnv(site.folder), input });
const local = (args) => here([...args, '--data-dir', site.controller.dataDir]);
const on = (url, args, { input } = {}) =>
  runCliAlone(args, { env: cleanEnv(site.folder, { DATABASE_URL: url }), input });
const startServerOn = (url) => site.cli('server --port 0', { env: { DATABASE_URL: url } });
const inUtc = (url) => (text) => sql(`${url}?options=-c%20timezone%3DUTC`, text);

/** Every row of every table, and every rule on them, read without the backup's own code. */
async function contents(query) {
  const all = {};
  for (const { tablename } of await query(`SELECT tablename FROM pg_tables WHERE schemaname = 'public'`))
    all[tablename] = (await query(`SELECT t::text FROM "${tablename}" t`)).map(({ t }) => t).sort();
  const rules = await query(`
    SELECT conname || ' ' || convalidated AS rule FROM pg_constraint WHERE connamespace = 'public'::regnamespace AND contype <> 'n'
    UNION ALL SELECT tgname || ' ' || tgenabled::text FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
      WHERE NOT tgisinternal AND relnamespace = 'public'::regnamespace
    UNION ALL SELECT sequencename || ' ' || last_value FROM pg_sequences WHERE schemaname = 'public' AND last_value > 0`);
  return { ...all, rules: rules.map(({ rule }) => rule).sort() };
}

const objectsIn = (url) =>
  sql(
    url,
    `SELECT objid FROM pg_depend WHERE refobjid = 'public'::regnamespace AND refclassid = 'pg_namespace'::regclass`,
  );

let expected;
beforeAll(async () => {
  expected = { ...(await fill(site)), secretKey: site.controller.env.BERTHAGE_SECRET_KEY };
});

describe('while the server runs', () => {
  test('an operator with no credential gets back in, and the audit log says so', async () => {
    const { stdout, code } = await local(['auth', 'recover', '--json']);
    const { url, user } = JSON.parse(stdout);
    expect(code).toBe(0);
    expect(url).toContain(`${site.url}/sign-in#`);
    const { token } = await site.clientFor().call('signInByLink', { body: { token: tokenOf(url), keyName: 'back' } });
    const { items } = await site.clientFor(token).call('listAllAuditEntries', { query: { action: 'recover_access' } });
    expect(items).toMatchObject([{ target: user.id, actor: 'berthage auth recover', address: 'local' }]);

    const refused = await local(['auth', 'recover', '--user', expected.member.email]);
    expect(refused).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(`operators are: ${user.id}`),
    });
  });

  test('a backup is private, names the key to keep, and replaces no file unasked', async () => {
    const made = await local(['backup', file('live.gz')]);
    expect(made).toMatchObject({ code: 0, stdout: expect.stringContaining('BERTHAGE_SECRET_KEY') });
    expect(statSync(file('live.gz')).mode & 0o777).toBe(0o600);
    const text = gunzipSync(readFileSync(file('live.gz'))).toString();
    for (const kept of [expected.secretKey, expected.token, expected.projects[0].secret])
      expect(text).not.toContain(kept);

    const again = await local(['backup', file('live.gz')]);
    expect(again).toMatchObject({ code: 1, stderr: expect.stringContaining('--force') });
    expect((await site.call('readiness')).status).toBe('ok');
  });
});

describe('after the server was killed', () => {
  let original, whole;
  beforeAll(async () => {
    await site.controller.kill();
    expect((await local(['backup', file('whole.gz')])).code).toBe(0);
    whole = readFileSync(file('whole.gz'));
    const database = await PGlite.create(join(site.controller.dataDir, 'database'));
    await database.exec(`SET timezone = 'UTC'`);
    original = await contents(async (text) => (await database.query(text)).rows);
    await database.close();
  });

  /** The backup with other text in it, and a checksum that fits. */
  function edited(edit) {
    const text = edit(
      gunzipSync(whole)
        .toString()
        .replace(/^\{"kind":"end".*\n/m, ''),
    );
    return gzipSync(`${text}{"kind":"end","sha256":"${createHash('sha256').update(text).digest('hex')}"}\n`);
  }

  test('restored into an empty PostgreSQL it has every record, and the runs in flight finish', async () => {
    const url = await emptyDatabase({ owned: true });
    const restored = await on(url, ['restore', file('whole.gz'), '--json']);
    expect(restored).toMatchObject({ code: 0, stderr: '' });
    expect(await contents(inUtc(url))).toEqual(original);

    const { rules, ...tables } = original;
    const { notes, ...report } = JSON.parse(restored.stdout);
    expect(report).toMatchObject({ tables: Object.keys(tables).length, rows: Object.values(tables).flat().length });
    expect(Object.values(tables).filter((rows) => rows.length > 0).length).toBeGreaterThanOrEqual(28);
    expect(rules).toContain('audit_entries_append_only O');
    expect(notes[0]).toMatch(/its secrets need the key \w{12}, which is not here/);

    const twice = await on(url, ['restore', file('whole.gz')]);
    expect(twice).toMatchObject({ code: 1, stderr: expect.stringContaining('not empty: it holds an installation') });
    expect(await contents(inUtc(url))).toEqual(original);
    await finish(url, expected);
  });

  test('a damaged backup is refused, and leaves the database as it was', async () => {
    const url = await emptyDatabase();
    await sql(url, `CREATE FUNCTION theirs() RETURNS int RETURN 1`);
    const before = await objectsIn(url);
    const text = gunzipSync(whole).toString();
    for (const [input, message] of [
      [whole.subarray(0, -20), 'damaged: it is cut short'],
      [gzipSync(text.replace('invited@example.com', 'another@example.com')), 'damaged: its checksum does not match'],
      [edited((own) => own.replace(/^\["micro",.*\n/m, '$&$&')), 'damaged: a row was refused'],
      [edited((own) => own.replace(/"name":"(\d+_\w+)"/, '"name":"29990101000000_later"')), 'from a newer Berthage'],
    ]) {
      expect(await on(url, ['restore', '-'], { input })).toMatchObject({
        code: 1,
        stderr: expect.stringContaining(message),
      });
      expect(await objectsIn(url)).toEqual(before);
    }
  });

  test('--dry-run tells a whole backup from any other file, with no database', async () => {
    const check = (input) => here('restore - --dry-run', input);
    expect(await check(whole)).toMatchObject({ code: 0, stdout: expect.stringContaining('The backup is whole') });
    for (const [input, message] of [
      ['CREATE TABLE runs ();', 'not a Berthage backup'],
      [
        gzipSync(
          gunzipSync(whole)
            .toString()
            .replace(/^\{"kind":"end".*\n/m, ''),
        ),
        'it is cut short',
      ],
      [edited((own) => own.replace('"format":1', '"format":2')), 'it has format 2'],
    ])
      expect(await check(input)).toMatchObject({ code: 1, stderr: expect.stringContaining(message) });
  });

  test('a restore that is killed keeps servers out, and the next one starts afresh', async () => {
    const url = await emptyDatabase();
    const env = cleanEnv(site.folder, { DATABASE_URL: url });
    const child = spawn(process.execPath, [BIN, 'restore', '-'], { env, stdio: ['pipe', 'ignore', 'ignore'] });
    onTestFinished(() => endProcess(child, 'SIGKILL'));
    child.stdin.on('error', () => undefined).write(whole.subarray(0, -20));
    await until(async () => (await objectsIn(url)).length > 0);
    await endProcess(child, 'SIGKILL');

    expect(await startServerOn(url)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('did not finish'),
    });
    expect((await on(url, ['restore', file('whole.gz')])).code).toBe(0);
    expect(await contents(inUtc(url))).toEqual(original);
  });

  test('a backup of PostgreSQL is of one moment, and passes through pipes with large rows intact', async () => {
    const [source, copy] = [await emptyDatabase(), await emptyDatabase()];
    await on(source, ['restore', file('whole.gz')]);
    // Far more than a pipe holds, in an early table, so the backup waits there until it is read.
    const noise = `(SELECT decode(string_agg(md5(random()::text), ''), 'hex') FROM generate_series(1, 100000))`;
    for (const index of times(3, (at) => 100 + at))
      await sql(source, `INSERT INTO artifact_chunks SELECT min(id), ${index}, ${noise} FROM artifacts`);
    const before = await contents(inUtc(source));

    const env = cleanEnv(site.folder, { DATABASE_URL: source });
    const child = spawn(process.execPath, [BIN, 'backup', '-'], { env, stdio: ['ignore', 'pipe', 'ignore'] });
    onTestFinished(() => endProcess(child, 'SIGKILL'));
    const parts = [];
    for await (const part of child.stdout) if (parts.push(part) === 1) await sql(source, 'DELETE FROM steps');

    expect((await on(copy, 'restore -', { input: Buffer.concat(parts) })).code).toBe(0);
    const digest = (all) => ({
      ...all,
      artifact_chunks: createHash('md5').update(all.artifact_chunks.join()).digest('hex'),
    });
    expect(digest(await contents(inUtc(copy)))).toEqual(digest(before));
  });

  test('a backup holds one large row at a time, even after many small ones', async () => {
    const source = await emptyDatabase();
    await on(source, ['restore', file('whole.gz')]);
    await sql(
      source,
      `CREATE TABLE uneven AS SELECT repeat('x', CASE WHEN n > 250 THEN 1500000 ELSE 1 END) FROM generate_series(1, 400) n`,
    );
    const env = { DATABASE_URL: source, NODE_OPTIONS: '--max-old-space-size=128' };
    expect(await site.cli(['backup', file('uneven.gz')], { env })).toMatchObject({ code: 0 });
  });

  test('a backup that fails leaves the earlier file, and makes no database', async () => {
    writeFileSync(file('earlier.gz'), 'earlier');
    const failed = await here(['backup', file('earlier.gz'), '--force', '--data-dir', file('none')]);
    expect(failed).toMatchObject({ code: 1, stderr: expect.stringContaining('There is no database in') });
    expect(readFileSync(file('earlier.gz'), 'utf8')).toBe('earlier');
    expect(readdirSync(site.folder).filter((name) => name.endsWith('.partial'))).toEqual([]);
    expect(existsSync(file('none'))).toBe(false);

    symlinkSync(file('earlier.gz'), file('link.gz'));
    const linked = await local(['backup', file('link.gz'), '--force']);
    expect(linked).toMatchObject({ code: 2, stderr: expect.stringContaining('not a plain file') });
  });
});

test('a server refuses a database that a newer one has migrated, and changes nothing', async () => {
  const url = await emptyDatabase();
  expect((await on(url, ['restore', resolve('test/compatibility/data-sets/format-1/backup.gz')])).code).toBe(0);
  await sql(
    url,
    `INSERT INTO _prisma_migrations (id, checksum, migration_name, finished_at) VALUES ('1', '1', '29990101000000_later', now())`,
  );
  const workers = await sql(url, 'SELECT * FROM workers ORDER BY id');

  expect(await startServerOn(url)).toEqual({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining(
      'The database is from a newer Berthage: this version lacks its migration 29990101000000_later. Nothing was changed. Upgrade Berthage, or restore a backup from before the upgrade.\n',
    ),
  });
  expect(await sql(url, 'SELECT * FROM workers ORDER BY id')).toEqual(workers);
});
