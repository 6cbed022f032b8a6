import { version } from './agent';
import { newAgent } from './fixtures';
import { until } from './wait';

/** Resolves with the incident once its fix has ended, either way. */
export const fixEnded = (agent, incidentId) =>
  until(
    () => agent.call('getIncident', { incidentId }),
    ({ fix }) => fix.status === 'completed' || fix.status === 'failed',
  );

export const commandsOf = ({ fixes }) => fixes.map(({ command }) => command.replace('berthage ', ''));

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
