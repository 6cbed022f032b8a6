import { createHash } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { Agent } from '../../support/agent';
import { Installation } from '../../support/installation';
import { expireLeases } from '../../support/leases';
import { sql } from '../../support/services/services';

/** Starts a server on a restored database that `fill` had filled, and sees everything through. */
export async function finish(databaseUrl, { secretKey, token, member, projects }) {
  const oldWorkers = (await sql(databaseUrl, 'SELECT id FROM workers')).map(({ id }) => id);
  const env = { DATABASE_URL: databaseUrl, BERTHAGE_SECRET_KEY: secretKey };
  const site = await Installation.start({ env });
  onTestFinished(() => site.dispose());
  site.connect({ url: site.url, token, databaseUrl });
  // The workers that the database knows of are on no host, so each is lost once its lease is over.
  await expireLeases(site, oldWorkers);

  expect((await site.clientFor().call('signIn', { body: member })).user.email).toBe(member.email);
  await Promise.all(projects.map((project) => finishProject(site, project)));
}

async function finishProject(site, { projectId, token, secret, held, running, queued, completed, input, answers }) {
  const agent = new Agent({ site, projectId, environment: 'production' });
  for (const { operation, request, body } of answers) expect(await agent.call(operation, request)).toMatchObject(body);
  expect((await agent.send('getRun', { runId: completed })).text).toContain(input);

  expect((await agent.get(held.runId)).status).toBe('held');
  await agent.call('resolveStep', { runId: held.runId, stepId: '1', body: { outcome: 'succeeded', result: 'paid' } });
  const body = { workflow: 'order', input: { policy: 'hold', stalls: false } };
  const fresh = await site.clientFor(token).call('submitRun', { projectId, environment: 'production', body });

  // An equal nonce shows that the finished step was replayed and not run again.
  const output = { result: 'acted', secret: createHash('sha256').update(secret).digest('hex') };
  expect(await agent.allEnded([held.runId, running.runId, queued, fresh.id])).toMatchObject([
    { status: 'completed', output: { ...output, nonce: held.nonce, result: 'paid' } },
    { status: 'completed', output: { ...output, nonce: running.nonce } },
    { status: 'completed', output },
    { status: 'completed', output },
  ]);
}
