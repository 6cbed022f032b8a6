import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { checkNode } from '../../apps/cli/src/doctor';
import { doctor, like } from '../support/doctor';
import { useSharedInstallation } from '../support/fixtures';
import { freePort } from '../support/wait';

const site = useSharedInstallation();

test("on a user's machine it checks only Node, the server and the key", async () => {
  expect(await doctor(site, [], { BERTHAGE_TOKEN: 'not-a-key-of-this-server' })).toEqual({
    healthy: false,
    node: `ok: ${process.versions.node}`,
    server: like(/is ready/),
    login: like(/^failed: The key from BERTHAGE_TOKEN does not work/),
  });
  const { stdout } = await site.cli('doctor', { env: { BERTHAGE_URL: `http://127.0.0.1:${await freePort()}` } });
  expect(stdout).toMatch(/failed +server +No Berthage server answers at .*ECONNREFUSED.*\n +Fix: Check the address/);
});

test('it accepts the versions of Node that the package does', () => {
  expect(JSON.parse(readFileSync('package.json', 'utf8')).engines.node).toBe('^20.19 || ^22.13 || >=24');
  const versions = ['18.20.0', '20.18.3', '20.19.0', '21.7.0', '22.12.0', '22.13.0', '23.11.0', '24.0.0', '26.1.0'];
  expect(versions.filter((version) => checkNode(version).status === 'ok')).toEqual([
    '20.19.0',
    '22.13.0',
    '24.0.0',
    '26.1.0',
  ]);
});
