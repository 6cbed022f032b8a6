import { describe, expect, test } from 'vitest';
import { deployedAgent, useSharedInstallation } from '../support/fixtures';
import { until } from '../support/wait';

const site = useSharedInstallation();

/** Starts a run alone on a worker, and kills that once the call named `cut` has reached the outside world. */
async function cutOff(moves) {
  const { agent, world } = await deployedAgent(site);
  const runId = await agent.submit(moves);
  const [call] = await world.reached('cut');
  await agent.signal(call);
  await until(async () => (await agent.get(runId)).attempts[0].endReason);
  world.open('gate');
  return { agent, world, runId, call };
}
const cut = (policy, more) => ({ name: 'cut', gate: 'gate', policy, ...more });

describe('a retry', () => {
  test('is not given an earlier outcome a second time after a kill', async () => {
    const moves = [cut('default', { catches: true }), { name: 'wait', gate: 'later' }, cut('default')];
    const { agent, world, runId, call } = await cutOff(moves);
    const [waiting] = await world.reached('wait');
    // As if this run were a retry that had been given that call's outcome.
    const carried = [{ key: call.key, status: 'unknown_outcome', result: null }];
    await site.sql('UPDATE runs SET carried_calls = $2 WHERE id = $1', [runId, JSON.stringify(carried)]);
    await agent.signal(waiting);
    await world.reached('wait', 2);
    world.open('later');
    expect([(await agent.ended(runId)).status, world.of('cut').length]).toEqual(['completed', 2]);
  });

  test("of an incident goes on from each run's latest retry", async () => {
    const { agent, runId } = await cutOff([cut('default')]);
    const { incidentId } = (await agent.ended(runId)).error;
    const retryAll = async (body) => agent.ended((await agent.call('retryIncident', { incidentId, body })).runs[0].id);
    expect((await retryAll({})).status).toBe('failed');
    expect((await retryAll({ repeatUnknown: true })).status).toBe('completed');
  });
});
