import pg from 'pg';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { deployedAgent, http, useInstallation } from '../support/fixtures';
import { CiIssuer } from '../support/issuers';
import { quickMember } from '../support/members';
import { OutsideWorld } from '../support/outside-world';
import { sendPlain } from '../support/plain-http';
import { until } from '../support/wait';
import { newServiceToken } from './requests';
import { rules } from './rules';
import { Tenant } from './tenant';

const NOBODY = ['none', 'revoked', 'expired', 'managedWorker'];
const OF_ANOTHER_ORG = ['stranger', 'strangerToken'];
const OF_ANOTHER_PROJECT = [...OF_ANOTHER_ORG, 'siblingAdmin', 'siblingToken'];
const MISSING = {
  org: 'nowhere',
  projectId: 'prj_none',
  deploymentId: 'dep_none',
  runId: 'run_none',
  incidentId: 'inc_none',
};

const [issuer, world] = [await CiIssuer.start(), await OutsideWorld.start()];
const site = useInstallation({
  roles: ['api', 'api', 'controller'],
  env: { BERTHAGE_CI_ISSUERS: issuer.url },
  worksLong: true,
});
const routes = {};
let tenant;
let database;

beforeAll(async () => {
  // One connection for all, since the log is read after each of some thousand requests.
  database = new pg.Client(site.databaseUrl);
  await database.connect();
  tenant = await Tenant.create(site, world, issuer);
  for (const [path, methods] of Object.entries((await http(site).get('/openapi.json')).body.paths))
    for (const [method, { operationId }] of Object.entries(methods)) routes[operationId] = { method, path };
});
afterAll(() => Promise.all([issuer.close(), world.close(), database.end()]));

function send({ method, path }, { token, cookie }, { body, query = {}, ...params }) {
  const url = path.replace(/\{(\w+)\}/g, (_, name) => params[name] ?? tenant.ids[name] ?? 'none');
  const headers = cookie ? { cookie, origin: site.url } : token && { authorization: `Bearer ${token}` };
  return sendPlain(method, `${site.url}${url}?${new URLSearchParams(query)}`, headers, body);
}

function refusalFor(who, { path }, rule) {
  if (NOBODY.includes(who) || rule.may.includes('managedWorker')) return 'UNAUTHENTICATED';
  if (who.endsWith('RunToken'))
    return who !== 'readRunToken' && rule.may.some((one) => one.endsWith('RunToken')) ? 'NOT_FOUND' : 'FORBIDDEN';
  const outsiders =
    /\{(projectId|deploymentId|runId|incidentId)\}/.test(path) || rule.namesProjectInBody
      ? OF_ANOTHER_PROJECT
      : path.includes('{org}') && !rule.isOwnAccount
        ? OF_ANOTHER_ORG
        : [];
  if (outsiders.includes(who)) return 'NOT_FOUND';
  return rule.isSize && tenant.callers[who].scopes ? 'SERVICE_TOKEN_CANNOT_RESIZE' : 'FORBIDDEN';
}

async function auditedAs({ headers, body }) {
  const requestId = headers['x-request-id'] ?? body.requestId ?? '';
  const { rows } = await database.query('SELECT action, outcome FROM audit_entries WHERE request_id = $1', [requestId]);
  return [...new Set(rows.map(({ action, outcome }) => `${action} ${outcome}`))];
}

test("a controller's port serves no API", async () => {
  await http({ url: site.controller.url, token: site.token }).get('/v1/projects').expect(404);
});

test.each(['revoking a token', 'removing a member'])(
  '%s ends its stream and its wait on another process',
  async (how) => {
    const { agent, world } = await deployedAgent(site);
    const { id, token } = await (how === 'revoking a token'
      ? newServiceToken(agent, ['run'])
      : quickMember(site, 'default', 'developer'));
    const moves = [{ name: 'slow', gate: 'later', does: 'return', amount: 'the result' }];
    const there = () => http({ url: site.apis[1].url, token });
    const submitted = there()
      .post(`${agent.path}/runs?wait=50`)
      .send({ workflow: 'script', input: { world: world.url, moves } })
      .then();
    const [{ id: runId }] = await until(
      () => site.client.all('listRuns', { projectId: agent.projectId }),
      (runs) => runs.length === 1,
    );
    const waited = there().get(`/v1/runs/${runId}?wait=50`).then();
    const stream = await fetch(`${site.apis[1].url}/v1/runs/${runId}/events`, {
      headers: { authorization: `Bearer ${token}` },
    });

    await (how === 'revoking a token'
      ? agent.call('revokeServiceToken', { tokenId: id })
      : site.call('removeMember', { org: 'default', userId: id }));
    expect(await stream.text()).toContain('event: run');
    expect((await agent.get(runId)).endedAt).toBeNull();
    world.open('later');
    const status = how === 'revoking a token' ? 401 : 404;
    expect([(await submitted).status, (await waited).status]).toEqual([status, status]);
  },
);

test.each(Object.entries(rules))(
  '%s lets in those whom its rule names, and audits what changes',
  async (name, rule) => {
    const route = routes[name];
    const action = name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
    const may = rule.may === 'public' ? ['none'] : rule.may;
    const refused = rule.may === 'public' ? [] : Object.keys(tenant.callers).filter((who) => !may.includes(who));

    for (const who of refused) {
      const caller = tenant.callers[who];
      const request = (await rule.ask?.(tenant, caller)) ?? {};
      const answer = await send(route, caller, request);
      const code = refusalFor(who, route, rule);
      const isNoted = rule.isSize && !who.endsWith('RunToken') && code !== 'NOT_FOUND' && code !== 'UNAUTHENTICATED';
      expect([who, answer.body.code, await auditedAs(answer)]).toEqual([
        who,
        code,
        isNoted ? [`${action} refused`] : [],
      ]);
      expect([who, 'access-control-allow-origin' in answer.headers]).toEqual([
        who,
        who.endsWith('RunToken') && code !== 'UNAUTHENTICATED',
      ]);
      if (code !== 'NOT_FOUND') continue;

      const shape = ({ body }) => body.detail.replace(/\b([a-z]{3}_\w+|acme|nowhere)\b/, 'X');
      const body = rule.namesProjectInBody ? { ...request.body, projectId: MISSING.projectId } : request.body;
      expect(shape(answer)).toBe(shape(await send(route, caller, { ...request, ...MISSING, body })));
    }

    for (const who of may) {
      const caller = tenant.callers[who];
      const answer = await send(route, caller, {
        ...(await rule.ask?.(tenant, caller)),
        ...(await rule.fresh?.(tenant, caller)),
      });
      const outcome = answer.ok ? 'ok' : rule.answers ? answer.status : answer.body.detail;
      const audited = (rule.changes ?? route.method !== 'get') ? [`${action} done`] : [];
      expect([who, outcome, await auditedAs(answer)]).toEqual([who, rule.answers ?? 'ok', audited]);
    }
  },
);
