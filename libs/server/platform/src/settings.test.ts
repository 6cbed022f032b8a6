import { readFileSync } from 'node:fs';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { misspeltSettings, settingDefaults } from './read-setting';
import { Settings, StartupError } from './settings';

const UNITS = { minutes: 60_000, hour: 3_600_000, hours: 3_600_000, days: 86_400_000, MiB: 2 ** 20, GiB: 2 ** 30 };

function load(variables = {}) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  return new Settings({ host: '127.0.0.1', port: 0, dataDir: '/data', role: 'all', version: '0' });
}

/** A number, perhaps with a unit, or values in backticks. Other words describe a default that is worked out later. */
function defaultIn(cell) {
  const [, count, unit] = /^([\d.]+)(?: (\w+))?$/.exec(cell) ?? [];
  if (count !== undefined) return String(count * (unit ? UNITS[unit] : 1));
  return /^`[^`]+`(, `[^`]+`)*$/.test(cell) ? cell.replaceAll(/`|(?<=,) /g, '') : '';
}

beforeEach(() => {
  for (const name of Object.keys(process.env))
    if (/^(BERTHAGE_|DATABASE_URL|REDIS_URL)/i.test(name)) vi.stubEnv(name, undefined);
});
afterEach(() => vi.unstubAllEnvs());

test('docs/reference/server.md lists exactly the settings, with their defaults', () => {
  load();
  const rows = [...readFileSync('docs/reference/server.md', 'utf8').matchAll(/^\| `([A-Z_]+)` *\|([^|]*)\|/gm)];
  const documented = rows.map(([, name, cell]) => `${name}=${defaultIn(cell.trim())}`);
  // The command line reads this one, before the server is loaded.
  const inCode = [...settingDefaults, ['BERTHAGE_DATA_DIR', '~/.local/share/berthage']];
  expect(documented.sort()).toEqual(inCode.map(([name, value]) => `${name}=${value ?? ''}`).sort());
});

test.each([
  ['BERTHAGE_LEASE', ' Did you mean BERTHAGE_LEASE_MS?'],
  ['BERTHAGE_RUNS_KEEP_DAYS', ' Did you mean BERTHAGE_RUN_KEEP_DAYS?'],
  ['BERTHAGE_OIDC_LABLE', ' Did you mean BERTHAGE_OIDC_LABEL?'],
  ['berthage_runtime', ' Did you mean BERTHAGE_RUNTIME?'],
  ['BERTHAGE_DATABASE_URL', ' Did you mean DATABASE_URL?'],
  ['BERTHAGE_PORT', ''],
])('%s is reported, without its value', (name, hint) => {
  load({ [name]: 'a secret' });
  expect(misspeltSettings()).toEqual([`${name} is not a setting, and has no effect.${hint}`]);
});

test("the CLI's variables and those of a Kubernetes Service are not", () => {
  load({
    BERTHAGE_URL: 'x',
    BERTHAGE_TOKEN: 'x',
    BERTHAGE_SERVICE_HOST: '10.0.0.1',
    BERTHAGE_PORT: 'tcp://10.0.0.1:4820',
    BERTHAGE_PORT_4820_TCP_ADDR: '10.0.0.1',
  });
  expect(misspeltSettings()).toEqual([]);
});

test.each([
  ['BERTHAGE_RUN_KEEP_DAYS', '0'],
  ['BERTHAGE_RUN_KEEP_DAYS', '30d'],
  ['BERTHAGE_RUN_KEEP_DAYS', '36501'],
  ['BERTHAGE_AUDIT_KEEP_DAYS', '29.9'],
  ['BERTHAGE_INSTALL_TIMEOUT_MS', '2147483648'],
  ['BERTHAGE_LEASE_MS', '15s'],
  ['BERTHAGE_METRICS_TOKEN', 'hunter2'],
  ['BERTHAGE_ADMIN_TOKEN', 'hunter2'],
  ['BERTHAGE_TRUSTED_PROXIES', '10.0.0.0/99'],
  ['BERTHAGE_ALLOW_INTERNAL_ADDRESSES', '127.0.0.1, localhost'],
  ['BERTHAGE_WORKER_API_URL', 'http://one:4820,two:4820'],
  ['DATABASE_URL', 'mysql://user:hunter2@db/berthage'],
  ['REDIS_URL', 'redis://user:hunter2/x@cache:6379'],
])('%s=%s is refused by name, with no secret', (name, value) => {
  expect(() => load({ [name]: value })).toThrow(StartupError);
  expect(() => load()).toThrow(new RegExp(`^${name} (?!.*hunter2)`));
});
