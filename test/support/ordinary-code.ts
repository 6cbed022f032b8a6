import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { charges } from './fixtures';
import { times, until } from './wait';

export const FAULTY_AGENT = { 'worker.js': readFileSync('test/support/ordinary/faults.js', 'utf8') };

export const FAULTY_PYTHON_AGENT = {
  'berthage.yaml': 'command: python3 worker.py\n',
  'worker.py': readFileSync('test/support/ordinary/faults.py', 'utf8'),
};

export const submit = async (agent, workflow, input) =>
  (await agent.call('submitRun', { body: { workflow, input } })).id;

export const run = async (agent, workflow, input) => agent.ended(await submit(agent, workflow, input));

export const logged = (agent, pattern) =>
  until(async () =>
    (await agent.call('listEnvironmentLogs', { query: { limit: 1000 } })).items.find(({ text }) => pattern.test(text)),
  );

/** Holds five runs inside an unsafe call. The function that it returns lets them go on, and checks that none paid for a fault. */
export async function neighbours({ agent, world }) {
  const moves = [{ name: 'pay', policy: 'default', gate: 'paid' }, { name: 'thank' }];
  const runIds = await Promise.all(times(5, () => agent.submit(moves)));
  await world.reached('pay', 5);
  return async () => {
    world.open('paid');
    const runs = await agent.allEnded(runIds);
    expect(runs.map((one) => [one.status, charges(one)])).toEqual(times(5, () => ['completed', 0]));
    expect(world.of('pay')).toHaveLength(5);
    return runs;
  };
}
