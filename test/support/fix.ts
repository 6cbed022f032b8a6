import { expect } from 'vitest';
import { version } from './agent';
import { endReasons, newAgent } from './fixtures';
import { until } from './wait';

/** Resolves with the incident once its fix has ended, either way. */
export const fixEnded = (agent, incidentId) =>
  until(
    () => agent.call('getIncident', { incidentId }),
    ({ fix }) => fix.status === 'completed' || fix.status === 'failed',
  );

export const commandsOf = ({ fixes }) => fixes.map(({ command }) => command.replace('berthage ', ''));

/** The commands that change a setting, which the incident and the advice must agree on. */
export async function agreedFix(agent, incidentId) {
  const incident = await agent.call('getIncident', { incidentId });
  const commands = commandsOf(incident).filter((command) => !command.startsWith('runs show'));
  expect(commandsOf(await agent.call('getAdvice'))).toEqual(commands);
  return commands;
}

/** Applies the fix. Then neither its retries nor the same load again may be killed. */
export async function cure(agent, incidentId, load) {
  await agent.call('fixIncident', { incidentId, body: {} });
  const { status, fix } = await fixEnded(agent, incidentId);
  expect([status, fix.status]).toEqual(['closed', 'completed']);
  const runs = [...(await agent.allEnded(fix.retries.map(({ id }) => id))), await load()].flat();
  expect(runs.flatMap(endReasons)).not.toContain('oom');
  expect(runs.filter((run) => run.status !== 'completed')).toEqual([]);
}

/** A deployed agent whose later workers can be kept from becoming ready, or made to fail as they start. */
export async function agentWithStartControl(site, options) {
  const { agent, world } = await newAgent(site, options);
  const atStartUp = `async () => {
    const ask = (path, body) => fetch('${world.url}' + path, { method: 'POST', body: JSON.stringify(body) });
    await ask('/', { name: 'start', gate: 'start' });
    if ((await (await ask('/check', { key: 'broken' })).json()).found) process.exit(3);
  }`;
  world.open('start');
  await agent.deploy(version({ atStartUp }));
  const starts = {
    hold: () => world.openGates.delete('start'),
    release: () => world.open('start'),
    break: () => world.effects.push({ key: 'broken' }),
    mend: () => (world.effects = world.effects.filter(({ key }) => key !== 'broken')),
  };
  return { agent, world, starts };
}
