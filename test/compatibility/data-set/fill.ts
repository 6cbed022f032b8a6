import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { RawJson } from '@berthage/contracts';
import { Agent } from '../../support/agent';
import { inBulk } from '../../support/bulk';
import { unique } from '../../support/installation';
import { until } from '../../support/wait';
import { recordAnswers } from './answers';

const CI_ISSUER = 'https://ci.example.com';

/** What `fill` needs of the installation. */
export const FILL_OPTIONS = { env: { BERTHAGE_ALLOW_INTERNAL_ADDRESSES: '127.0.0.1', BERTHAGE_CI_ISSUERS: CI_ISSUER } };

/** Whatever a careless copy would change: a 64-bit number, NUL, a lone surrogate, line ends, quotes and key order. */
const ODD_INPUT = String.raw`{"stalls":false,"policy":"hold","z":18446744073709551615,"a":"\u0000\ud800 \\N '\"\n${'\u2028'}é😀"}`;

const SETTINGS_READS = [
  'getSizeSettings',
  'listProjectSecrets',
  'listWebhooks',
  'listProjectAuditEntries',
  'listSchedules',
  'listTrusts',
];

/** Gives an installation a bit of everything, with runs in flight in both SDKs. Returns what `finish` should find. */
export async function fill(site) {
  const receiver = createServer((_, response) => response.end()).listen(0, '127.0.0.1');
  await once(receiver, 'listening');
  const url = `http://127.0.0.1:${receiver.address().port}`;
  try {
    await site.call('createOrg', { body: { slug: 'acme' } });
    await site.call('createSize', { body: { name: 'tiny', label: 'Tiny "µ"', cpuMillis: 500, memoryMib: 384 } });
    await site.call('createInvitation', { org: 'acme', body: { email: 'invited@example.com', role: 'viewer' } });
    const { email, password } = await site.addMember('acme', 'developer');
    const projects = await Promise.all(['typescript', 'python'].map((language) => fillProject(site, language, url)));
    return { token: site.token, member: { email, password }, projects };
  } finally {
    receiver.close();
    receiver.closeAllConnections();
  }
}

async function fillProject(site, language, url) {
  const agent = await Agent.create(site, undefined, { org: 'acme', size: 'tiny', concurrency: 1 });
  const { projectId } = agent;
  const secret = `secret ${unique()}`;
  await agent.call('setProjectSecret', { name: 'API_KEY', body: { value: secret } });
  await agent.call('createEnvironment', { body: { name: 'edge', hosting: 'serverless' } });
  await agent.in('edge').call('setEndpoint', { body: { url } });
  const { id: webhookId } = await agent.call('createWebhook', { body: { url, events: ['run.held'] } });
  const { token } = await agent.call('createServiceToken', { body: { name: 'app', scopes: ['read', 'run'] } });
  const trust = { name: 'ci', issuer: CI_ISSUER, claims: { repository_id: '74' }, scopes: ['deploy'] };
  await agent.call('createTrust', { body: trust });
  await agent.call('setProjectSize', { body: { size: 'micro' } });

  // From a copy, so that the deployment names no commit of this repository.
  const folder = join(site.folder, language);
  cpSync(`test/compatibility/data-set/agents/${language}`, folder, { recursive: true });
  const deployed = await agent.cli(['deploy', folder, '--env', 'production', '--json']);
  if (deployed.code !== 0) throw new Error(deployed.stdout + deployed.stderr);

  const waits = await fillWaits(agent);
  const submit = (input, fields) => start(agent, 'order', { input, ...fields });
  const stall = async (policy, fields) => {
    const runId = await submit({ policy, stalls: true }, fields);
    await agent.journalShows(runId, 'completed', 'running');
    return { runId, nonce: (await agent.call('getStep', { runId, stepId: '0' })).result.nonce };
  };
  const completed = (await agent.ended(await submit(new RawJson(ODD_INPUT)))).id;
  const held = await stall('hold');
  await agent.signal((await agent.get(held.runId)).attempts[0]);
  await until(
    () => agent.call('listWebhookDeliveries', { webhookId }),
    ({ items }) => items[0]?.status === 'delivered',
  );
  const running = await stall('idempotent_retry', { concurrencyKey: 'customer:3' });
  const limited = await submit({ policy: 'hold', stalls: false }, { concurrencyKey: 'customer:3' });
  const [queued, cancelled] = [
    await submit({ policy: 'hold', stalls: false }),
    await submit({}, { tags: ['unwanted'] }),
  ];
  const { id: bulkActionId } = await inBulk(agent, 'cancelRuns', { tag: 'unwanted' });

  const answers = await recordAnswers(agent, [
    ['getRun', { runId: completed }],
    ['getRun', { runId: cancelled }],
    ['listSteps', { runId: completed }],
    ['listWebhookDeliveries', { webhookId }],
    ['getBulkAction', { bulkActionId }],
    ['listRuns', { query: { tag: 'unwanted' } }],
    ...SETTINGS_READS.map((name) => [name, {}]),
  ]);
  return { projectId, token, secret, held, running, queued, completed, input: ODD_INPUT, answers, limited, waits };
}

/** Leaves a run in each kind of wait, a signal that no wait has taken yet, and a paused schedule. */
async function fillWaits(agent) {
  const [parent, sleeping] = [await start(agent, 'review'), await start(agent, 'nap')];
  const input = { policy: 'hold', stalls: false };
  const later = await start(agent, 'order', { input, startAt: new Date(Date.now() + 86_400_000).toISOString() });
  await agent.call('signalRun', { runId: parent, body: { name: 'note', value: 'sent early' } });
  const [child] = await until(
    async () => (await agent.call('listRuns', { query: { parentId: parent } })).items,
    (children) => children.length > 0,
  );
  for (const runId of [parent, child.id, sleeping]) await agent.becomes(runId, 'waiting');

  const schedule = { cron: '* * * * * *', timezone: 'Europe/Berlin', workflow: 'order', input, paused: true };
  await agent.call('setSchedule', { name: 'every-second', body: schedule });
  const { token: runToken } = await agent.call('createRunToken', { runId: parent, body: {} });
  const { result: nonce } = await agent.call('getStep', { runId: parent, stepId: '0' });
  return { parent, child: child.id, sleeping, later, nonce, runToken };
}

async function start(agent, workflow, fields) {
  return (await agent.call('submitRun', { body: { workflow, ...fields } })).id;
}
