import { once } from 'node:events';
import { request } from 'node:https';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { cleanEnv, spawnCli } from '../support/cli';
import { newAgent } from '../support/fixtures';
import { tokenOf } from '../support/installation';
import { ON_MICRO, playStory } from '../support/story';
import { until } from '../support/wait';
import { largeFolder } from './support';
import { useProductionSetUp } from './use-production';

const { site, proxy } = useProductionSetUp();

/** A process of its own, since Node reads the authorities that it trusts only as it starts. */
const cli = (args, { cwd, env }) =>
  spawnCli(args, { cwd, env: cleanEnv(site.folder, { BERTHAGE_TOKEN: site.token, ...proxy.clientEnv, ...env }) });

async function send(method, path, { body, headers, localAddress } = {}) {
  const options = {
    method,
    localAddress,
    family: 4,
    ca: proxy.ca,
    headers: { 'content-type': 'application/json', ...headers },
  };
  const [response] = await once(request(proxy.url + path, options).end(JSON.stringify(body)), 'response');
  return { status: response.statusCode, headers: response.headers, text: await text(response) };
}

test('the story plays in Python behind nginx with TLS, on PostgreSQL with TLS and a role that is no superuser', async () => {
  await site.call('updateSize', { name: 'micro', body: { default: true } });
  await playStory(Object.assign(Object.create(site), { cli }), 'incident-agent-python', ON_MICRO);

  expect(proxy.requests().join('\n')).toMatch(/POST \S+\/artifacts 201/);
  const sessions = await site.sql(
    `SELECT DISTINCT ssl, usesuper FROM pg_stat_activity JOIN pg_stat_ssl USING (pid) JOIN pg_user USING (usesysid)
     WHERE datname = current_database() AND pg_user.usename <> current_user`,
  );
  expect(sessions).toEqual([{ ssl: true, usesuper: false }]);
});

test("a deploy may be larger than nginx's default allows", async () => {
  const { agent } = await newAgent(site);
  expect(await cli(`deploy --env production --project ${agent.project}`, { cwd: largeFolder(site) })).toMatchObject({
    code: 0,
  });
});

test('links lead to the public address, and the session cookie is Secure', async () => {
  const { url } = await site.call('createSignInLink', {});
  expect(new URL(url).origin).toBe(proxy.url);
  const { headers } = await send('POST', '/v1/auth/sign-in-by-link', {
    body: { token: tokenOf(url) },
    headers: { origin: proxy.url },
  });
  expect(headers['set-cookie']).toEqual([expect.stringMatching(/^__Host-berthage_session=.*; Secure/)]);
});

test.runIf(process.platform === 'linux')(
  'the server sees the address of the client, whatever that claims',
  async () => {
    const headers = { authorization: `Bearer ${site.token}`, 'x-forwarded-for': '203.0.113.9' };
    await send('POST', '/v1/orgs', { body: { slug: 'from-afar' }, headers, localAddress: '127.0.0.2' });
    expect((await site.call('listAuditEntries', { org: 'from-afar' })).items).toMatchObject([{ address: '127.0.0.2' }]);
  },
);

test('the proxy neither serves the metrics nor logs a token, and the server has no warning about it', async () => {
  expect((await send('GET', '/metrics?token=secret')).status).toBe(401);
  const line = await until(() => proxy.requests().find((one) => one.includes('/metrics')));
  expect(line).toMatch(/GET \/metrics 401 [\d.]+ req_\w+$/);
  expect(site.controller.log).not.toMatch(/BERTHAGE_(TRUSTED_PROXIES|PUBLIC_URL)/);
});

test('a CLI that does not know the authority says how to trust it', async () => {
  const { stderr } = await site.cli('auth status', { env: { BERTHAGE_URL: proxy.url } });
  expect(stderr).toMatch(
    /^Cannot reach https:.* Its certificate was not accepted\..* NODE_EXTRA_CA_CERTS to its file\.\n$/,
  );
});
