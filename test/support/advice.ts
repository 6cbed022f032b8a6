import { expect } from 'vitest';
import { does } from './moves';
import { times } from './wait';

export const echoes = (agent, count) =>
  Promise.all(
    times(count, async () => {
      const run = await agent.call('submitRun', { body: { workflow: 'echo', input: 1 }, query: { wait: 20 } });
      return run.endedAt === null ? agent.ended(run.id) : run;
    }),
  );

/** Runs the commands that the advice gave, as they are printed. */
export async function applyAdvice(agent, { fixes }) {
  for (const { command } of fixes) {
    const flags = command.includes('worker-size set') ? ' --yes --watch' : '';
    expect(await agent.cli(command.replace('berthage ', '') + flags)).toMatchObject({ code: 0 });
  }
}

/** Each run holds its memory until all that fit on the worker have theirs. */
export async function runTogether(agent, world, { runs, mib, gate }) {
  const { concurrency } = await agent.call('getEnvironment');
  const moves = [{ name: gate, gate }, does('allocate', mib)];
  const ids = await Promise.all(times(runs, () => agent.submit(moves)));
  await world.reached(gate, Math.min(runs, concurrency));
  world.open(gate);
  return agent.allEnded(ids);
}
