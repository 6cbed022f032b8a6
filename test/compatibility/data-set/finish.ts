import { createHash } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { Agent } from '../../support/agent';
import { readStream, told } from '../../support/event-stream';
import { Installation } from '../../support/installation';
import { expireLeases } from '../../support/leases';
import { sql } from '../../support/services/services';
import { until } from '../../support/wait';

/** Starts a server on a restored database that `fill` had filled, and sees everything through. What 0.1.0 could not store is optional. */
export async function finish(databaseUrl, { secretKey, token, member, projects, memory, leak }) {
  const oldWorkers = (await sql(databaseUrl, 'SELECT id FROM workers')).map(({ id }) => id);
  const env = { DATABASE_URL: databaseUrl, BERTHAGE_SECRET_KEY: secretKey };
  const site = await Installation.start({ env });
  onTestFinished(() => site.dispose());
  site.connect({ url: site.url, token, databaseUrl });
  // The workers that the database knows of are on no host, so each is lost once its lease is over.
  await expireLeases(site, oldWorkers);

  expect((await site.clientFor().call('signIn', { body: member })).user.email).toBe(member.email);
  const agentOf = ({ projectId }) => new Agent({ site, projectId, environment: 'production' });
  if (memory) await expectAnswers(agentOf(memory), memory);
  if (leak) expect(await agentOf(leak).call('getAdvice')).toMatchObject(leak.advice);
  await Promise.all(projects.map((project) => finishProject(agentOf(project), project)));
}

async function expectAnswers(agent, { answers }) {
  for (const { operation, request, body } of answers) expect(await agent.call(operation, request)).toMatchObject(body);
}

async function finishProject(agent, project) {
  const { projectId, token, secret, held, running, queued, completed, input, limited, waits } = project;
  await expectAnswers(agent, project);
  expect((await agent.send('getRun', { runId: completed })).text).toContain(input);

  expect((await agent.get(held.runId)).status).toBe('held');
  await agent.call('resolveStep', { runId: held.runId, stepId: '1', body: { outcome: 'succeeded', result: 'paid' } });
  const body = { workflow: 'order', input: { policy: 'hold', stalls: false } };
  const fresh = await agent.site.clientFor(token).call('submitRun', { projectId, environment: 'production', body });

  // An equal nonce shows that the finished step was replayed and not run again.
  const output = { result: 'acted', secret: createHash('sha256').update(secret).digest('hex') };
  expect(await agent.allEnded([held.runId, running.runId, queued, fresh.id])).toMatchObject([
    { status: 'completed', output: { ...output, nonce: held.nonce, result: 'paid' } },
    { status: 'completed', output: { ...output, nonce: running.nonce } },
    { status: 'completed', output },
    { status: 'completed', output },
  ]);
  if (limited) expect(await agent.ended(limited)).toMatchObject({ concurrencyKey: 'customer:3', output });
  if (waits) await finishWaits(agent, waits, output);
}

async function finishWaits(agent, { parent, child, sleeping, later, nonce, runToken }, output) {
  const runIds = [parent, child, sleeping, later];
  const waiting = await Promise.all(runIds.map((runId) => agent.get(runId)));
  expect(waiting.map(({ waitingFor }) => waitingFor)).toEqual(['children', 'signal', 'time', 'time']);

  await agent.call('signalRun', { runId: child, body: { name: 'approval', value: 'granted' } });
  await agent.site.sql(
    `WITH sleeps AS (UPDATE steps SET due_at = now() WHERE run_id = ANY($1) AND status = 'waiting')
     UPDATE runs SET wake_at = now(), resume_at = now() WHERE id = ANY($1)`,
    [[sleeping, later]],
  );
  expect(await agent.allEnded(runIds)).toMatchObject([
    { output: { nonce, approval: 'granted', note: 'sent early' } },
    { output: 'granted' },
    { output: 'awake' },
    { output },
  ]);
  const events = await readStream({ url: agent.site.url, token: runToken }, parent);
  expect(events.map(told)).toContain('chunk 0 "drafting"');

  await agent.call('pauseSchedule', { name: 'every-second', body: { paused: false } });
  const { lastTick } = await until(
    () => agent.call('getSchedule', { name: 'every-second' }),
    (schedule) => schedule.lastTick?.runId,
  );
  expect(await agent.ended(lastTick.runId)).toMatchObject({ schedule: 'every-second', output });
}
