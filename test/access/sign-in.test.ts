import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import supertest from 'supertest';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { BIN, cleanEnv, runCli } from '../support/cli';
import { http, newAgent, useInstallation } from '../support/fixtures';
import { tokenOf, unique } from '../support/installation';
import { CiIssuer, OpenIdProvider } from '../support/issuers';
import { quickMember } from '../support/members';
import { endProcess, times, until } from '../support/wait';

const [provider, issuer] = [await OpenIdProvider.start(), await CiIssuer.start()];
const site = useInstallation({
  roles: ['api'],
  env: ([url]) => ({
    ...provider.settings,
    BERTHAGE_PUBLIC_URL: url,
    BERTHAGE_CI_ISSUERS: issuer.url,
    BERTHAGE_MAX_RUN_REQUESTS_PER_SECOND: '1',
  }),
});
beforeAll(() => provider.register(`${site.url}/v1/auth/oidc/callback`));
afterAll(() => [provider, issuer].forEach((one) => one.close()));

const browser = () => supertest.agent(site.url).set('origin', site.url);
const signIn = (agent, { email, password }) => agent.post('/v1/auth/sign-in').send({ email, password });
const invite = async (email = `${unique()}@example.com`) =>
  (await site.call('createInvitation', { org: 'default', body: { email, role: 'developer' } })).url;

/** The CLI of someone who has never used it. */
function laptop() {
  const env = cleanEnv(mkdtempSync(join(site.folder, 'home-')));
  return Object.assign((args, input) => runCli(args, { env, input, cwd: env.HOME }), { env });
}

describe('a session', () => {
  test('begins with the link of the first start, which works once', async () => {
    const token = tokenOf(/Sign in to Studio.*: (\S+)/.exec(site.apis[0].stdout)[1]);
    const agent = browser();
    const { headers } = await agent.post('/v1/auth/sign-in-by-link').send({ token }).expect(200);
    expect(headers['set-cookie']).toEqual([
      expect.stringMatching(/^berthage_session=bth_ses_\w+;.* HttpOnly; SameSite=Lax$/),
    ]);
    expect((await agent.get('/v1/me')).body).toMatchObject({
      user: { operator: true },
      credential: { kind: 'session' },
    });
    await browser().post('/v1/auth/sign-in-by-link').send({ token }).expect(401);

    const cookie = headers['set-cookie'][0].split(';')[0];
    await http(site, cookie.split('=')[1]).get('/v1/me').expect(401);
    await agent.post('/v1/auth/sign-out').expect(204);
    await browser().get('/v1/me').set({ cookie }).expect(401);
  });

  test.each([
    [{ 'sec-fetch-site': 'same-origin' }, 201],
    [{ 'sec-fetch-site': 'cross-site', origin: 'https://example.com' }, 403],
    [{ 'sec-fetch-site': 'same-site', origin: 'http://127.0.0.1:1' }, 403],
    [{ origin: 'null' }, 403],
    [{}, 403],
  ])('changes nothing for another site: %j gets %i', async (headers, status) => {
    const member = await quickMember(site, 'default', 'viewer');
    const agent = supertest.agent(site.url);
    await signIn(agent, member).expect(200);
    await agent.post('/v1/me/keys').set(headers).send({ name: 'key' }).expect(status);
    await signIn(agent, member)
      .set(headers)
      .expect(headers.origin ? 403 : 200);
  });
});

describe('a password', () => {
  test('is changed only with the present one, which ends other sessions', async () => {
    const member = await quickMember(site, 'default', 'viewer');
    const [agent, cli] = [browser(), laptop()];
    await signIn(agent, member);
    await cli(`auth login --url ${site.url} --email ${member.email}`, `${member.password}\n`);
    expect((await cli('auth password', 'wrong\nanother password\n')).stderr).toBe('currentPassword: is wrong\n');
    expect((await cli('auth password', `${member.password}\nshort\n`)).stderr).toContain('at least 12 characters');
    expect((await cli('auth password', `${member.password}\r\ncaf\u00e9 and a password\r\n`)).code).toBe(0);
    await agent.get('/v1/me').expect(401);
    await signIn(agent, { ...member, password: 'cafe\u0301 and a password' }).expect(200);
  });

  test("is reset by an operator's link, which ends whatever the account's last holder had", async () => {
    const member = await quickMember(site, 'default', 'viewer');
    const link = /http\S+/.exec((await site.cli(`admin user reset-password ${member.email}`)).stdout)[0];
    await browser()
      .post('/v1/auth/sign-in-by-link')
      .send({ token: tokenOf(link) })
      .expect(401);
    expect((await laptop()(`auth accept ${link}`, 'the new password\n')).stdout).toContain(member.email);
    await http(site, member.token).get('/v1/me').expect(401);
    await signIn(browser(), member).expect(401);
    await signIn(browser(), { ...member, password: 'the new password' }).expect(200);
    expect((await laptop()(`auth accept ${link}`, 'the next password\n')).code).toBe(4);
  });
});

describe('OpenID Connect', () => {
  const start = async (agent, body) => (await agent.post('/v1/auth/oidc').send(body).expect(200)).body.url;
  const finish = async (agent, callback) =>
    (await agent.get(callback.slice(site.url.length)).expect(303)).headers.location.slice(site.url.length);
  const through = async (agent, subject, body = {}) =>
    finish(agent, await provider.visit(await start(agent, body), subject));

  test('makes an account for an invited person, who then signs in with no invitation', async () => {
    const [subject, email] = [unique(), `${unique()}@example.com`];
    expect(await through(browser(), subject)).toBe('/sign-in?error=FORBIDDEN');
    expect(await through(browser(), subject, { invitation: tokenOf(await invite(email)) })).toBe('/');

    const agent = browser();
    expect(await through(agent, subject, { returnTo: '/device?code=X' })).toBe('/device?code=X');
    const { user, roles } = (await agent.get('/v1/me')).body;
    expect([user, roles]).toMatchObject([
      { email, hasOidc: true, hasPassword: false },
      [{ org: 'default', role: 'developer' }],
    ]);
    expect(
      (await site.call('listAllAuditEntries', { query: { userId: user.id, action: 'finish_oidc' } })).items,
    ).toHaveLength(3);
  });

  test('joins an account only when its holder links it, never through an invitation to its email', async () => {
    const [member, subject, agent] = [await quickMember(site, 'default', 'viewer'), unique(), browser()];
    const invitation = tokenOf(await invite(member.email));
    expect(await through(browser(), subject, { invitation })).toBe('/sign-in?error=ALREADY_EXISTS');
    expect(await through(browser(), subject, { link: true })).toBe('/sign-in?error=UNAUTHENTICATED');
    await signIn(agent, member);
    expect(await through(agent, subject, { link: true })).toBe('/');

    const later = browser();
    await through(later, subject);
    expect((await later.get('/v1/me')).body.user.id).toBe(member.id);
  });

  test("refuses another browser's answer, a denial, and a way back to another site", async () => {
    const [subject, mine, theirs] = [unique(), browser(), browser()];
    await through(browser(), subject, { invitation: tokenOf(await invite()) });
    await start(mine, {});
    const planted = await provider.visit(await start(theirs, {}), subject);
    expect(await finish(mine, planted)).toBe('/sign-in?error=UNAUTHENTICATED');
    expect(await through(mine, undefined)).toBe('/sign-in?error=UNAUTHENTICATED');
    await mine.get('/v1/me').expect(401);
    for (const returnTo of ['//example.com', '/\\example.com', 'https://example.com', '/\r\nx: y'])
      await mine.post('/v1/auth/oidc').send({ returnTo }).expect(400);
  });
});

describe('the CLI', () => {
  async function beginDeviceLogin(cli) {
    const child = spawn(process.execPath, [BIN, 'auth', 'login', '--device', '--url', site.url], { env: cli.env });
    onTestFinished(() => endProcess(child, 'SIGKILL'));
    let said = '';
    child.stderr.on('data', (text) => (said += text));
    const ended = once(child, 'close');
    return { userCode: (await until(() => /device\?code=(\S+)\n/.exec(said)))[1], ended };
  }

  test('gets a key by the device flow, which signing out revokes', async () => {
    const [member, cli] = [await quickMember(site, 'default', 'viewer'), laptop()];
    const { userCode, ended } = await beginDeviceLogin(cli);
    const approve = (flags) =>
      site.cli(`auth approve ${userCode.toLowerCase()}${flags}`, { env: { BERTHAGE_TOKEN: member.token } });
    expect(await approve('')).toMatchObject({ code: 2, stdout: expect.stringContaining('Device: CLI on') });
    expect((await approve(' --yes')).code).toBe(0);
    expect(await ended).toEqual([0, null]);
    expect((await cli('auth status')).stdout).toContain(member.email);

    const names = async () => (await member.client.all('listKeys', {})).map(({ name }) => name);
    expect(await names()).toEqual([expect.stringMatching(/^CLI on /), 'test']);
    await cli('auth logout');
    expect(await names()).toEqual(['test']);
  });

  test('stops when the sign-in is denied', async () => {
    const { userCode, ended } = await beginDeviceLogin(laptop());
    await site.cli(`auth approve ${userCode} --deny`);
    expect(await ended).toEqual([4, null]);
  });

  test.each([
    ['an open pipe', undefined],
    ['closed input', ''],
  ])('does not wait for a key on %s', async (_, input) => {
    expect(await laptop()(`auth login --url ${site.url}`, input)).toMatchObject({
      code: 4,
      stderr: expect.stringMatching(/BERTHAGE_TOKEN.*--with-token.*--device/),
    });
  });

  test('takes someone from an invitation to a key of their own, and into a second organization', async () => {
    const [email, cli, org] = [`${unique()}@example.com`, laptop(), `o-${unique()}`];
    const linkTo = async (slug) =>
      /http\S+/.exec((await site.cli(`member invite ${email} --role admin --org ${slug}`)).stdout)[0];
    expect((await cli(`auth accept ${await linkTo('default')}`, 'a long enough password')).stdout).toContain(
      'admin of default',
    );
    expect((await cli('member list')).stdout).toMatch(new RegExp(`${email} +\\w+ +admin`));

    await site.cli(`admin org create ${org}`);
    await linkTo(org);
    expect((await site.cli(`member invitations --org ${org}`)).stdout).toContain(email);
    await site.cli(`member uninvite ${email} --org ${org}`);
    expect((await site.call('listInvitations', { org })).items).toEqual([]);
    expect((await cli(`auth accept ${await linkTo(org)}`)).stdout).toBe(`You have joined ${org} as admin.\n`);
    expect(await cli('member list')).toMatchObject({ code: 2, stderr: expect.stringContaining(`default, ${org}`) });
    await cli(`org leave ${org} --yes`);
    expect((await cli('org list')).stdout).not.toContain(org);

    const key = (await cli('key create reader --role viewer --expires-in 30d')).stdout.trim();
    expect((await cli('key list')).stdout).toMatch(new RegExp(`reader +${key.slice(0, 11)}… +viewer .*UTC +never`));
    expect((await site.clientFor(key).call('me')).roles).toMatchObject([{ role: 'viewer' }]);
    await cli('key revoke reader');
    // For half a second the key is still known, and refused in other words.
    await until(
      () => http(site, key).get('/v1/me').expect(401),
      ({ body }) => body.detail.includes('was revoked'),
    );
    expect((await http(site, key.slice(0, -1)).get('/v1/me')).body.detail).toContain('mistyped');
  });

  test('adds and removes operators, but never the last', async () => {
    const member = await quickMember(site, 'default', 'viewer');
    await site.cli(`admin operator add ${member.id}`);
    expect((await site.cli('admin operator list')).stdout).toContain(member.email);
    await site.cli(`admin operator remove ${member.email}`);
    const { user } = await site.call('me');
    expect((await site.cli(`admin operator remove ${user.id}`)).stderr).toContain('needs an operator');
  });
});

test("a CI job signs in with its issuer's token, if a trust names its repository", async () => {
  const { agent } = await newAgent(site);
  const signInAs = async (repository_id) => {
    const body = { name: 'ci', issuer: issuer.url, claims: { repository_id }, scopes: ['deploy'] };
    const { id } = await agent.call('createTrust', { body });
    return runCli(`auth login --url ${site.url} --trust ${id}`, { env: { ...laptop().env, ...issuer.jobVariables } });
  };
  expect((await signInAs(issuer.jobClaims.repository_id)).stdout).toContain(`Project: ${agent.project}`);
  expect(await signInAs('1')).toMatchObject({ code: 4, stderr: expect.stringContaining('repository_id') });
});

test('a key that asks too often is told when to come back', async () => {
  const { headers, body } = await until(async () =>
    (await Promise.all(times(5, () => http(site).get('/v1/runs/run_none')))).find(({ status }) => status === 429),
  );
  expect([body.code, headers['retry-after']]).toEqual(['RATE_LIMITED', '1']);
});

test('no key, link or password is in the database, not even in an answer kept for an Idempotency-Key', async () => {
  const member = await site.addMember('default', 'viewer');
  const create = () => http(site).post('/v1/me/keys').set('idempotency-key', 'once').send({ name: 'key' }).expect(201);
  const [{ body: first }, { body: again }] = [await create(), await create()];
  expect(again).toEqual(first);
  const links = [await invite(), (await site.cli('studio')).stdout].map(tokenOf);
  const dump = await site.dump();
  expect(dump).toContain(member.email);
  expect(
    [site.token, first.token, member.token, member.password, ...links].filter((one) => dump.includes(one)),
  ).toEqual([]);
});
