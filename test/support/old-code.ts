import { version } from './agent';
import { deployedAgent } from './fixtures';

/** A run that is in mid-step on a side worker with its own code, after a deploy of other code. */
export async function withRunOnOldCode(site) {
  const { agent, world, deployment } = await deployedAgent(site, { drainGraceMs: 0 });
  const runId = await agent.submit([{ name: 'first' }, { name: 'second', gate: 'go' }, { name: 'third' }]);
  await world.reached('second');
  const next = await agent.deploy(version({ prefix: 'renamed-' }));
  await world.reached('second', 2);
  return { agent, world, runId, old: deployment, next };
}
