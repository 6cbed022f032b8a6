import pg from 'pg';
import supertest from 'supertest';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { http, useInstallation } from '../support/fixtures';
import { CiIssuer } from '../support/issuers';
import { OutsideWorld } from '../support/outside-world';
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
const site = useInstallation({ roles: ['api', 'controller'], env: { BERTHAGE_CI_ISSUERS: issuer.url } });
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
  const request = supertest(site.url)[method](url).query(query);
  if (cookie) request.set({ cookie, origin: site.url });
  else if (token) request.auth(token, { type: 'bearer' });
  return (Buffer.isBuffer(body) ? request.type('application/gzip') : request).send(body);
}

function refusalFor(who, { path }, rule) {
  if (NOBODY.includes(who) || rule.may.includes('managedWorker')) return 'UNAUTHENTICATED';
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

test('every route in the OpenAPI document has a rule', () => {
  expect(Object.keys(rules).sort()).toEqual(Object.keys(routes).sort());
});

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
      const isNoted = rule.isSize && code !== 'NOT_FOUND' && code !== 'UNAUTHENTICATED';
      expect([who, answer.body.code, await auditedAs(answer)]).toEqual([
        who,
        code,
        isNoted ? [`${action} refused`] : [],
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
