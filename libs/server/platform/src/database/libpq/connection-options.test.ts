import pg from 'pg';
import { afterEach, expect, test, vi } from 'vitest';
import { readDatabaseUrl } from './connection-options';

const MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'no-verify'];
/** Nothing connects, so any file that can be read will do for a certificate. */
const FILE = import.meta.filename;
const orNone = (name, values) => ['', ...values.map((value) => `&${name}=${value}`)];

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test('each URL with which 0.1.0 verified the server still does so, or gets a warning', () => {
  vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
  const queries = [
    orNone('sslmode', MODES),
    orNone('ssl', ['true', '1', '0', 'no-verify']),
    orNone('sslrootcert', [FILE]),
    orNone('sslcert', [FILE]),
  ].reduce((heads, tails) => heads.flatMap((head) => tails.map((tail) => head + tail)));
  const outcomes = new Set();
  for (const PGSSLMODE of ['', ...MODES]) {
    vi.stubEnv('PGSSLMODE', PGSSLMODE);
    for (const query of queries) {
      const url = `postgres://app@db.invalid/app?application_name=test${query}`;
      // 0.1.0 gave the URL to `pg` as it was.
      const { ssl } = new pg.Client(url);
      const wasVerified = Boolean(ssl) && ssl.rejectUnauthorized !== false;
      const { tls, warnings } = readDatabaseUrl(url, { PGSSLMODE, HOME: '/nonexistent' });
      const isVerified = tls.use === 'always' && tls.verifies === 'name';
      expect(warnings.length, `PGSSLMODE=${PGSSLMODE} ${query}`).toBe(wasVerified && !isVerified ? 1 : 0);
      outcomes.add(`${wasVerified} ${isVerified}`);
    }
  }
  expect(outcomes.size).toBeGreaterThanOrEqual(3);
});

test('uselibpqcompat ends that warning, and a parameter without effect gets one', () => {
  const warningsOf = (query) =>
    readDatabaseUrl(`postgres://app@db.invalid/app?${query}`, { HOME: '/nonexistent' }).warnings.map(
      ({ detail }) => detail,
    );
  expect(warningsOf('sslmode=require')).toEqual([expect.stringContaining("does not verify the server's certificate")]);
  expect(warningsOf('sslmode=require&uselibpqcompat=true&keepalives=1')).toEqual([]);
  expect(warningsOf('sslmod=verify-full')).toEqual(['DATABASE_URL has the parameter sslmod, which has no effect']);
});
