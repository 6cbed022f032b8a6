import { afterAll, beforeAll } from 'vitest';
import { Agent, version } from '../support/agent';
import { unique } from '../support/installation';
import { quickMember } from '../support/members';
import { OutsideWorld } from '../support/outside-world';
import { until } from '../support/wait';

/** Users' text at its worst: it is markup, and too long for a phone, with nowhere to break. */
export const MARKUP = `<img src=x onerror=alert(1)></script>${'long'.repeat(12)}`;
export const LONG_ENVIRONMENT = 'customer-hosted-workers-in-the-basement-of-the-frankfurt-office';

/**
 * An organization of its own in `site`, with something on every page of Studio, for all the tests of a file. It takes a few seconds
 * to make. It leaves the catalogue alone, so `site` may be the shared installation unless a test changes sizes, plans or users.
 *
 * - `owner` is an owner and an operator, and `developer` and `viewer` are members. Each has a `client` to sign in with.
 * - `agent` is production, acted on as the owner, and deployed on Micro after `earlierDeployment`. Staging and preview are not deployed.
 * - `runs` has one that is `completed` (with children), `failed`, `killed` (with `incidentId`), `held` and `waiting` for a signal.
 * - `home` is the project's path, and `starts` are the paths from which links lead to every page of someone who is signed in.
 * - `entrances` are the pages that are reached from outside Studio.
 */
export function useFurnished(site) {
  const furnished = {};
  beforeAll(() => furnish(site, furnished));
  afterAll(async () => {
    furnished.world?.close();
    if (furnished.owner) await site.call('removeOperator', { userId: furnished.owner.id }).catch(() => undefined);
    if (furnished.org) await site.call('deleteOrg', { org: furnished.org, query: { force: true } }).catch(() => null);
  });
  return furnished;
}

async function furnish(site, furnished) {
  const org = (furnished.org = `international-customer-support-and-operations-${unique()}`);
  await site.call('createOrg', { body: { slug: org } });
  Object.assign(furnished, await addPeople(site, org));
  const { client, token } = furnished.owner;
  const asOwner = Object.assign(Object.create(site), { client, token });
  const world = (furnished.world = await OutsideWorld.start());
  const agent = await Agent.create(asOwner, world, {
    org,
    slug: 'refunds-and-chargebacks-triage-agent-second-edition',
  });
  await addSettings(agent);
  const work = await addWork(agent, world);
  const { userCode } = await site.call('startDeviceLogin', { body: { keyName: MARKUP } });

  const home = `/projects/${agent.project}`;
  const starts = [
    home,
    ...Object.values(work.runs).map(({ id }) => `${home}/runs/${id}`),
    `${home}/incidents/${work.incidentId}`,
    `${home}/deployments/${work.deployment.id}`,
    `/orgs/${org}`,
  ];
  const { pathname, hash } = new URL(furnished.invitation.url);
  const entrances = ['/sign-in', '/reset-password', pathname + hash, `/device?code=${userCode}`];
  Object.assign(furnished, work, { agent, home, starts, entrances });
}

async function addPeople(site, org) {
  const owner = await quickMember(site, org, 'owner');
  const developer = await quickMember(site, org, 'developer');
  const viewer = await quickMember(site, org, 'viewer');
  await site.call('addOperator', { body: { userId: owner.id } });
  await owner.client.call('updateMe', { body: { name: MARKUP } });
  await owner.client.call('createKey', { body: { name: MARKUP } });
  const email = `someone.with.a.rather.long.address.${unique()}@subsidiary.example.com`;
  const invitation = await owner.client.call('createInvitation', { org, body: { email, role: 'developer' } });
  return { owner, developer, viewer, invitation };
}

async function addSettings(agent) {
  await agent.call('createEnvironment', { body: { name: LONG_ENVIRONMENT, hosting: 'customer' } });
  await agent.call('createServiceToken', { body: { name: MARKUP, scopes: ['read'] } });
  const claims = { repository_id: '74', repository_owner_id: '65' };
  const issuer = 'https://token.actions.githubusercontent.com';
  await agent.call('createTrust', { body: { name: MARKUP, issuer, claims, scopes: ['deploy'] } });
  await agent.call('setProjectSecret', { name: 'KEY', body: { value: 'value' } });
  await agent.call('setEnvironmentSecret', { name: `A_${'VERY_'.repeat(12)}LONG_NAME`, body: { value: 'value' } });
  // The outside world does not speak TLS, so the held run's delivery fails.
  const url = `${agent.world.url.replace('http:', 'https:')}/${MARKUP}`;
  await agent.call('createWebhook', { body: { url, events: ['run.held'] } });
  await agent.call('setSchedule', { name: 'yearly', body: { cron: '0 9 1 6 *', workflow: MARKUP } });
}

async function addWork(agent, world) {
  const earlierDeployment = await agent.deploy({}, { source: { commit: '1f0c9d2ab7', message: 'The first version' } });
  const logging = version({ atStartUp: `() => console.log('${MARKUP}')` });
  const source = { commit: 'c0ffee5e1d', ref: 'refs/heads/main', message: MARKUP };
  const deployment = await agent.deploy(logging, { source });

  const says = { name: MARKUP, does: 'print', amount: MARKUP };
  const completed = await agent.run([says, { fanOut: 2 }], { tags: [MARKUP, 'customer:1042'] });
  const failed = await agent.run([says, { name: MARKUP, does: 'throw', amount: MARKUP }]);
  const killed = await agent.run([says, { name: MARKUP, does: 'allocate', amount: 300, policy: 'default' }]);
  const heldId = await agent.submit([says, { name: 'pay', policy: 'hold', gate: 'never' }]);
  await agent.signal((await world.reached('pay'))[0]);
  const held = await agent.becomes(heldId, 'held');
  const waitingId = await agent.submit([says, { waitFor: MARKUP, options: { timeout: '3d' } }]);
  const waiting = await until(
    () => agent.get(waitingId),
    ({ waitingFor }) => waitingFor === 'signal',
  );
  const runs = { completed, failed, killed, held, waiting };
  return { earlierDeployment, deployment, runs, incidentId: killed.error.incidentId };
}
