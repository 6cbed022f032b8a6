import { execFile } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Connector, readDatabaseUrl } from '@berthage/platform';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { makeAuthority } from '../support/services/authority';
import { PASSWORD, psqlPath, sql, startPostgres } from '../support/services/services';
import { TcpProxy } from '../support/tcp-proxy';
import { freePort, until } from '../support/wait';

const ODD_PASSWORD = 'a#b?c+d:e';
const WHERE_AM_I = `SELECT concat_ws(' ', current_user, current_database(),
  CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END,
  CASE WHEN inet_server_addr() IS NULL THEN 'socket' WHEN ssl THEN 'tls' ELSE 'plain' END,
  nullif(current_setting('test.mark', true), '')) AS place FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;

const folder = mkdtempSync(join(tmpdir(), 'berthage-urls-'));
const services = [];
/** What `$NAME` stands for in the tables below. */
let values;

beforeAll(async () => {
  const hba = [
    'local all app scram-sha-256',
    'host all either 127.0.0.1/32 scram-sha-256',
    'hostnossl all plain 127.0.0.1/32 scram-sha-256',
    'hostssl all plain 127.0.0.1/32 reject',
    'hostssl all trusted 127.0.0.1/32 trust',
    'hostssl all cleartext 127.0.0.1/32 password',
    'hostssl all certified 127.0.0.1/32 cert',
  ];
  const sockets = mkdtempSync(join(tmpdir(), 'berthage-sockets-'));
  chmodSync(sockets, 0o777);
  services.push({ dispose: () => rmSync(sockets, { recursive: true }) });
  const settings = ['ssl_ca_file=authority.crt', `unix_socket_directories=${sockets}`];
  const primary = await startPostgres({ tls: true, hba, settings });
  services.push(primary);
  const roles = ['app', 'either', 'plain', 'trusted', 'cleartext', 'certified'];
  await sql(primary.url, roles.map((role) => `CREATE USER ${role} PASSWORD '${PASSWORD}'`).join(';'));
  await sql(primary.url, `CREATE USER "o@d" PASSWORD '${ODD_PASSWORD}'`);
  await sql(primary.url, 'CREATE DATABASE app');
  const standby = await startPostgres({ tls: true, standbyOf: primary.url });
  services.push(standby);

  const client = primary.authority.issue('client', 'certified');
  mkdirSync(join(folder, 'home/.postgresql'), { recursive: true });
  copyFileSync(primary.authority.ca, join(folder, 'home/.postgresql/root.crt'));
  const passwords = `# Ours\nelsewhere:*:*:*:wrong\nlocalhost:${primary.port}:*:app:${PASSWORD}\n*:*:app:o@d:a#b?c+d\\:e\n`;
  writeFileSync(join(folder, 'home/.pgpass'), passwords, { mode: 0o600 });
  writeFileSync(join(folder, 'open-pgpass'), passwords);
  chmodSync(join(folder, 'open-pgpass'), 0o644);
  values = {
    APP: `app:${PASSWORD}`,
    PASSWORD,
    PORT: primary.port,
    PRIMARY: `localhost:${primary.port}`,
    STANDBY: `localhost:${standby.port}`,
    DOWN: `127.0.0.1:${await freePort()}`,
    NOTLS: new URL(process.env.TEST_DATABASE_URL).host,
    SOCKETS: encodeURIComponent(sockets),
    CA: primary.authority.ca,
    STRANGER: makeAuthority(folder, 'stranger').ca,
    CLIENT: `sslcert=${client.cert}&sslkey=${client.key}`,
    FOLDER: folder,
  };
});

afterAll(async () => {
  for (const service of services.reverse()) await service.dispose();
  rmSync(folder, { recursive: true });
});

/** A row is a URL without its scheme, perhaps after some variables. */
function expand(row) {
  const words = row.replace(/\$([A-Z]+)/g, (_, name) => values[name]).split(' ');
  const url = `postgresql://${words.pop()}`;
  return { url, env: { HOME: folder, ...Object.fromEntries(words.map((word) => word.split('='))) } };
}

/** Through a pool, as the server connects. */
async function ask(connector) {
  const pool = connector.openPool({ max: 1 }).on('error', () => undefined);
  return (await pool.query(WHERE_AM_I).finally(() => pool.end())).rows[0].place;
}

async function askBoth(row) {
  const { url, env } = expand(row);
  const { path, env: libraries } = psqlPath();
  const ofPsql = promisify(execFile)(path, ['-XAtwc', WHERE_AM_I, url], { env: { ...libraries, ...env } }).then(
    ({ stdout }) => stdout.trim(),
    ({ code, message }) => (code === 2 ? 'refused' : message),
  );
  const ours = (async () => ask(new Connector(readDatabaseUrl(url, env))))().catch(
    ({ message }) => `refused: ${message}`,
  );
  return { ours: await ours, psql: await ofPsql };
}

/** A pattern stands for a refusal, and has to match our reason for it. */
const AS_LIBPQ = [
  ['$APP@$PRIMARY/app', 'app app primary tls'],
  ['$APP@$PRIMARY/app?sslmode=disable', /no pg_hba.conf entry.*no encryption/],
  ['$APP@$PRIMARY/app?sslmode=allow', 'app app primary tls'],
  ['$APP@$PRIMARY/app?sslmode=prefer', 'app app primary tls'],
  ['$APP@$PRIMARY/app?sslmode=require', 'app app primary tls'],
  ['$APP@$PRIMARY/app?ssl=true', 'app app primary tls'],
  ['$APP@$PRIMARY/app?sslmode=verify', /must be one of disable, allow/],
  ['either:$PASSWORD@$PRIMARY/app', 'either app primary tls'],
  ['either:$PASSWORD@$PRIMARY/app?sslmode=allow', 'either app primary plain'],
  ['plain:$PASSWORD@$PRIMARY/app', 'plain app primary plain'],
  ['plain:$PASSWORD@$PRIMARY/app?sslmode=require', /pg_hba.conf rejects/],
  ['postgres@$NOTLS', 'postgres postgres primary plain'],
  ['postgres@$NOTLS?sslmode=require', /does not support SSL/],
  ['PGSSLMODE=require postgres@$NOTLS', /does not support SSL/],
  ['PGSSLMODE=require postgres@$NOTLS?sslmode=disable', 'postgres postgres primary plain'],
  ['$APP@$PRIMARY/app?ssl_min_protocol_version=TLSv1.3', 'app app primary tls'],

  ['$APP@$PRIMARY/app?sslmode=verify-full&sslrootcert=$CA', 'app app primary tls'],
  ['$APP@$PRIMARY/app?sslmode=verify-full&sslrootcert=$STRANGER', /certificate/],
  ['$APP@$PRIMARY/app?sslmode=verify-full', /certificate/],
  ['$APP@$PRIMARY/app?sslmode=verify-ca', /certificate/],
  ['$APP@127.0.0.1:$PORT/app?sslmode=verify-full&sslrootcert=$CA', /does not match/],
  ['$APP@127.0.0.1:$PORT/app?sslmode=verify-ca&sslrootcert=$CA', 'app app primary tls'],
  ['$APP@$PRIMARY/app?sslmode=require&sslrootcert=$STRANGER', /certificate/],
  ['either:$PASSWORD@$PRIMARY/app?sslrootcert=$STRANGER', 'either app primary plain'],
  ['$APP@$PRIMARY/app?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=$CA', 'app app primary tls'],
  ['$APP@other.invalid:$PORT/app?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=$CA', /does not match/],
  ['HOME=$FOLDER/home $APP@$PRIMARY/app?sslmode=verify-full', 'app app primary tls'],
  ['PGSSLMODE=verify-full PGSSLROOTCERT=$CA $APP@$PRIMARY/app', 'app app primary tls'],
  ['certified@$PRIMARY/app?$CLIENT', 'certified app primary tls'],
  ['certified@$PRIMARY/app?sslmode=require', /client certificate/],

  ['$APP@$PRIMARY/app?sslmode=require&channel_binding=require', 'app app primary tls'],
  ['trusted@$PRIMARY/app?channel_binding=require', /channel_binding/],
  ['cleartext:$PASSWORD@$PRIMARY/app?channel_binding=require', /channel_binding/],
  ['either:$PASSWORD@$PRIMARY/app?sslmode=disable&channel_binding=require', /channel_binding/],
  ['app:wrong@$PRIMARY/app', /with TLS: password authentication failed.*; without TLS: no pg_hba/],
  ['app@$PRIMARY/app', /asks for a password/],
  ['o%40d:a#b?c+d:e@$PRIMARY/app', 'o@d app primary tls'],
  ['$PRIMARY/?user=o%40d&password=a#b%3Fc+d:e&dbname=app', 'o@d app primary tls'],
  ['PGHOST=localhost PGPORT=$PORT PGUSER=app PGPASSWORD=$PASSWORD ', 'app app primary tls'],
  ['HOME=$FOLDER/home app@$PRIMARY', 'app app primary tls'],
  ['o%40d@$PRIMARY/app?passfile=$FOLDER/home/.pgpass', 'o@d app primary tls'],
  ['app@$PRIMARY?passfile=$FOLDER/open-pgpass', /asks for a password/],
  ['$APP@$PRIMARY/app?options=-c%20test.mark%3Da+b', 'app app primary tls a+b'],
  ['$APP@$SOCKETS:$PORT/app?sslmode=require', 'app app primary socket'],
  ['$APP@/app?host=$SOCKETS&port=$PORT', 'app app primary socket'],
  ['$APP@localhost:port/app', /not a number/],

  ['$APP@$STANDBY/app', 'app app standby tls'],
  ['$APP@$DOWN,$PRIMARY/app', 'app app primary tls'],
  ['$APP@$DOWN,$STANDBY/app', 'app app standby tls'],
  ['$APP@$STANDBY,$PRIMARY/app?target_session_attrs=primary', 'app app primary tls'],
  ['$APP@$STANDBY,$DOWN,$PRIMARY/app?target_session_attrs=read-write', 'app app primary tls'],
  ['$APP@$PRIMARY,$STANDBY/app?target_session_attrs=standby', 'app app standby tls'],
  ['$APP@$PRIMARY,$STANDBY/app?target_session_attrs=read-only', 'app app standby tls'],
  ['$APP@$PRIMARY,$STANDBY/app?target_session_attrs=prefer-standby', 'app app standby tls'],
  ['$APP@$DOWN,$PRIMARY/app?target_session_attrs=prefer-standby', 'app app primary tls'],
  [
    '$APP@$STANDBY,$DOWN/app?target_session_attrs=primary',
    /localhost:\d+: It does not match.*; 127.0.0.1:\d+: .*ECONNREFUSED/,
  ],
  ['$APP@$NOTLS,$PRIMARY/app', /role "app" does not exist/],
  ['$APP@/app?host=127.0.0.1,localhost&port=$PORT', 'app app primary tls'],
  ['$APP@/app?host=127.0.0.1,localhost&port=1,2,3', /each of its hosts/],
];

test.each(AS_LIBPQ)('%s means what it does to psql', async (row, expected) => {
  const { ours, psql } = await askBoth(row);
  if (typeof expected === 'string') return expect({ ours, psql }).toEqual({ ours: expected, psql: expected });
  expect({ ours, psql }).toEqual({ ours: expect.stringMatching(expected), psql: 'refused' });
});

test.each([
  // These worked in 0.1.0.
  ['$APP@$PRIMARY/app?sslmode=no-verify', 'app app primary tls', 'refused'],
  ['$APP@$PRIMARY/app?sslmode=require&uselibpqcompat=true', 'app app primary tls', 'refused'],
  ['$APP@$PRIMARY/app?schema=public&connection_limit=5', 'app app primary tls', 'refused'],
  ['$APP@$PRIMARY/app?options=-c+test.mark%3Da', 'app app primary tls a', 'refused'],
  ['o@d:a%23b%3Fc%2Bd%3Ae@$PRIMARY/app?hostaddr=127.0.0.1', 'o@d app primary tls', 'refused'],
  // In these, libpq does what nobody who runs Berthage wants.
  ['$APP@$STANDBY,$PRIMARY/app', 'app app primary tls', 'app app standby tls'],
  [
    '$APP@$PRIMARY/app?sslmode=require&sslrootcert=$FOLDER/none',
    expect.stringContaining('cannot read'),
    'app app primary tls',
  ],
])('%s means something else, on purpose', async (row, ours, psql) => {
  expect(await askBoth(row)).toEqual({ ours, psql });
});

test('a host that hangs is left after connect_timeout, and the host that answered is then tried first', async () => {
  const hung = await TcpProxy.start(`postgres://${values.PRIMARY}`);
  onTestFinished(() => hung.close());
  hung.swallowsNewConnections = true;
  let calls = 0;
  hung.server.on('connection', () => calls++);
  const { url, env } = expand(`$APP@127.0.0.1:${new URL(hung.url).port},$PRIMARY/app?connect_timeout=2`);
  const connector = new Connector(readDatabaseUrl(url, env));
  // On a busy machine the second host can miss so short a timeout too.
  await until(() => ask(connector).catch(() => false));
  const callsBefore = calls;
  expect(await ask(connector)).toBe('app app primary tls');
  expect([callsBefore > 0, calls]).toEqual([true, callsBefore]);
});
