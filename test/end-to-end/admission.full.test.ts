import { describe, expect, test } from 'vitest';
import { endReasons, host, useSharedInstallation } from '../support/fixtures';
import { memoryAgent } from '../support/memory/deploy';
import { times } from '../support/wait';

const site = useSharedInstallation();

describe.runIf(host.hasCgroups)('with real allocations', () => {
  test.each(['js', 'py'])('a second burst of medium runs is not killed, in %s', async (language) => {
    const { agent, submit } = await memoryAgent(site, language);
    await agent.call('stopEnvironment');
    await agent.settlesAt(0);
    const burst = () => Promise.all(times(4, () => submit('hold', { mib: 80, ms: 300 })));
    const firstIds = await burst();
    await agent.call('startEnvironment');
    const first = await agent.allEnded(firstIds);
    expect(first.flatMap(endReasons)).toContain('oom');

    const second = await agent.allEnded(await burst());
    expect(second.map(endReasons)).toEqual(times(4, () => ['finished']));
    expect((await agent.call('listMemoryNeeds')).items).toMatchObject([{ workflow: 'hold', runsPerWorker: 2 }]);
  });

  test('a workflow whose runs all kill a worker starts alone, until they fit again', async () => {
    const { agent, submit } = await memoryAgent(site, 'py');
    for (let hogs = 0; hogs < 2; hogs++) await agent.ended(await submit('hold', { mib: 300 }));
    expect((await agent.call('listMemoryNeeds')).items).toMatchObject([{ startsAlone: true, killedRuns: 2 }]);

    const runs = await agent.allEnded(await Promise.all(times(8, () => submit('hold', { mib: 0 }))));
    const [main] = (await agent.workers()).filter(({ role }) => role === 'main');
    const onSide = runs.filter(({ attempts }) => attempts[0].workerId !== main.id);
    expect([2, 3]).toContain(onSide.length);
    expect((await agent.call('listMemoryNeeds')).items).toMatchObject([{ startsAlone: false, runsPerWorker: 10 }]);
  });
});
