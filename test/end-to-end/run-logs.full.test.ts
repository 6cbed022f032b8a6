import { describe, expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { linesOf, LOGGING_AGENTS, startLogging } from '../support/logging/agents';
import { until } from '../support/wait';

const site = useSharedInstallation();

describe.concurrent('the logs of a run', () => {
  test('span its workers, keep a line that a kill cut off, and can be followed to its end', async () => {
    const { agent, world } = await newAgent(site);
    await agent.deploy(LOGGING_AGENTS.TypeScript);
    const runId = await startLogging(agent, [
      ['write', 'loading'],
      ['turn', 'loaded'],
      ['print', ' done'],
    ]);
    const following = site.cli(['logs', '--run', runId, '--follow', '--json']);
    const [killed] = await world.reached('loaded');
    await agent.signal(killed);
    await linesOf(agent, runId, 'loading');
    world.open('loaded');

    const { stdout, code } = await following;
    const followed = stdout.trim().split('\n').map(JSON.parse);
    expect([code, followed]).toEqual([0, await site.client.all('listRunLogs', { runId })]);
    const [before, after] = (await agent.get(runId)).attempts.map(({ workerId }) => workerId);
    expect((await linesOf(agent, runId, 'loading done')).map(({ workerId, text }) => [workerId, text])).toEqual([
      [before, 'begins'],
      [before, 'loading'],
      [after, 'begins'],
      [after, 'loading done'],
    ]);
    const { exit } = await until(async () => (await agent.workers('exited')).find(({ id }) => id === before));
    expect(exit.lastLogLines).toEqual(['starting', 'begins', 'loading']);
  });

  test('get nothing from a worker of another project that names the run', async () => {
    const [{ agent: owner }, { agent: other }] = [await newAgent(site), await newAgent(site)];
    await owner.deploy(LOGGING_AGENTS.TypeScript);
    const runId = await startLogging(owner, [['print', 'mine']]);
    await linesOf(owner, runId, 'mine');
    const command = `printf '\\036%s${runId}:0\\037forged\\n' $BERTHAGE_LOG_KEY; exit 1`;
    const { error } = await other.deploy({ 'berthage.yaml': 'command: sh forge.sh\n', 'forge.sh': command });

    expect(error.lastLogLines).toEqual(['forged']);
    const forged = await until(async () => (await other.call('listEnvironmentLogs')).items[0]);
    expect(forged).toMatchObject({ text: 'forged', runId: null, stepId: null });
    expect((await linesOf(owner, runId, 'mine')).map(({ text }) => text)).toEqual(['begins', 'mine']);
  });
});
