import { expect } from 'vitest';
import { deployedAgent } from './fixtures';
import { until } from './wait';

/** For an installation with a scratch disk of 16 MiB. */
export async function expectScratchLimit(site) {
  const [{ agent }, { agent: neighbour }] = [await deployedAgent(site), await deployedAgent(site)];
  const write = (mib) => ({ name: 'write', does: 'shell', amount: `head -c ${mib}M /dev/zero > $HOME/file` });
  const [before] = await neighbour.settlesAt(1);
  await neighbour.run([write(12)]);
  await agent.submit([write(20), { name: 'wait', gate: 'never' }]);
  const [{ exit }] = await until(
    () => agent.workers('exited'),
    ({ length }) => length > 0,
  );
  expect(exit).toMatchObject({ verdict: 'crashed', evidence: 'it filled its scratch disk of 16 MiB' });
  expect(await neighbour.workers()).toMatchObject([{ id: before.id }]);
}
