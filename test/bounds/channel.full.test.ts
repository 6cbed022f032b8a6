import { expect, test } from 'vitest';
import { openChannel, withLines } from '../support/channel';
import { useInstallation } from '../support/fixtures';
import { finished, scriptedWorkers } from '../support/scripted-worker';

// Each tenant gets a third of this, which has room for one such result and not for two.
const site = useInstallation({ env: { BERTHAGE_TRANSFER_MEMORY_MIB: '3' } });
const RESULT = 'x'.repeat(700_000);
const ACCEPTED = '1 {"notices":[]}';

async function takeRun(agent, worker) {
  const runId = await agent.submit([]);
  const { token } = await worker.take();
  const record = (index) => withLines([{ token, steps: [finished(index, '+')] }], JSON.stringify(RESULT));
  return { runId, worker, record };
}

test("a channel's payloads wait while their tenant's share of memory is full, and another tenant's pass", async () => {
  const [full, other] = await Promise.all([scriptedWorkers(site, 2), scriptedWorkers(site)]);
  const runs = [
    await takeRun(full.agent, full.workers[0]),
    await takeRun(full.agent, full.workers[1]),
    await takeRun(other.agent, other.worker),
  ];
  const [slow, waiting, passing] = await Promise.all(
    runs.map(async (run) => ({ ...run, ...(await openChannel(site, run.worker.token)) })),
  );

  slow.write(slow.record(0).subarray(0, -1));
  expect(await passing.send(passing.record(0))).toBe(ACCEPTED);
  const answer = waiting.send(waiting.record(0));
  expect(await passing.send(passing.record(1))).toBe(ACCEPTED);
  expect(await full.agent.steps(waiting.runId)).toEqual([]);

  expect([await slow.send('\n'), await answer]).toEqual([ACCEPTED, ACCEPTED]);
  expect((await full.agent.call('getStep', { runId: waiting.runId, stepId: '0' })).result === RESULT).toBe(true);
});
