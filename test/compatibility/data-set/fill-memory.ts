import { Agent } from '../../support/agent';
import { fixEnded } from '../../support/fix';
import { MEMORY_AGENT, memoryRun, setCeiling } from '../../support/growth';
import { until } from '../../support/wait';
import { recordAnswers } from './answers';

/**
 * Adds a project in which one run has made its worker grow, and another was too large even so, until its incident was
 * fixed. It needs cgroups.
 */
export async function fillMemory(site) {
  const agent = await Agent.create(site, undefined, { org: 'acme' });
  await setCeiling(agent, 'small-1x');
  await agent.deploy(MEMORY_AGENT.typescript);
  const grown = await memoryRun(agent, 'hold', { mib: 300, mibPerSecond: 200, ms: 500 });
  const killed = await memoryRun(agent, 'heavy', { mib: 900 });
  if (!grown.attempts[0].grownFrom || killed.error?.code !== 'WORKER_OOM_KILLED')
    throw new Error(`No worker grew, or none was killed: ${JSON.stringify([grown, killed])}`);

  const [incident] = await until(
    async () => (await agent.call('listIncidents', { query: { project: agent.projectId } })).items,
    (incidents) => incidents.length > 0,
  );
  await agent.call('fixIncident', { incidentId: incident.id, body: { repeatUnknown: true } });
  const { fix } = await fixEnded(agent, incident.id);
  if (fix.status !== 'completed') throw new Error(`The fix failed: ${JSON.stringify(fix)}`);

  // The workflows' memory needs are not read, because they are forgotten after a week.
  const answers = await recordAnswers(agent, [
    ['getRun', { runId: grown.id }],
    ['getRun', { runId: killed.id }],
    ['getIncident', { incidentId: incident.id }],
  ]);
  return { projectId: agent.projectId, answers };
}

/** Adds a project whose runs leave memory behind, and returns what was found. */
export async function fillLeak(site) {
  const agent = await Agent.create(site, undefined, { org: 'acme' });
  await agent.deploy(MEMORY_AGENT.python);
  const { leakMibPerRun, leakSites } = await until(
    () => memoryRun(agent, 'leak', { mib: 15 }).then(() => agent.call('getAdvice')),
    ({ diagnosis }) => diagnosis === 'leak',
  );
  return { projectId: agent.projectId, advice: { leakMibPerRun, leakSites } };
}
