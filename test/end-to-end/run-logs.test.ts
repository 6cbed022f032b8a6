import { describe, expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { linesOf, LOGGING_AGENTS, startLogging } from '../support/logging/agents';

const site = useSharedInstallation();
const SECRET = 'sk-live-0123456789abcdef';

describe.concurrent.each(Object.entries(LOGGING_AGENTS))('the logs of a run in %s', (_, files) => {
  test('hold its own lines, whole and masked, however its neighbour interrupts or imitates them', async () => {
    const { agent, world } = await newAgent(site, { maxReplicas: 1 });
    await agent.call('setProjectSecret', { name: 'KEY', body: { value: SECRET } });
    await agent.deploy(files);
    const [worker] = await agent.settlesAt(1);
    const markOf = (runId) => `\x1e${worker.id.slice(-6)}${runId}:7\x1f`;

    const first = await startLogging(
      agent,
      [
        ['print', 'two\n\nlines'],
        ['error', `refused ${SECRET}`],
        ['write', `é😀 ${SECRET.slice(0, 4)}`],
        ['turn', 'interrupted'],
        ['write', `${SECRET.slice(4)} is the key\n`],
        ['child', 'from a child\n'],
        ['write', 'no newline'],
      ],
      [['write', `across ${SECRET.slice(0, 4)}`]],
      [['print', `${SECRET.slice(4)} steps`]],
      [['print', 'x'.repeat(70_000)]],
      [['write', 'the end']],
    );
    await world.reached('interrupted');
    const second = await startLogging(agent, [
      ['write', 'begun, '],
      ['print', 'and ended'],
      ['print', `${markOf(first)}imitated`],
      ['child', `${markOf('run_0')}forged\n`],
      ['write', 'left open'],
    ]);
    const shown = (lines) => lines.map(({ stepId, text }) => [stepId, text]);
    expect(shown(await linesOf(agent, second, 'left open'))).toEqual([
      [null, 'begins'],
      ['0', 'begun, and ended'],
      ['0', `${markOf(first).replace('\x1e', '␞')}imitated`],
      ['0', 'left open'],
    ]);

    world.open('interrupted');
    const lines = await linesOf(agent, first, 'the end');
    const long = lines.filter(({ stepId }) => stepId === '3');
    expect(long.map(({ text }) => text.replaceAll('…', '')).join('')).toBe('x'.repeat(70_000));
    expect(shown(lines.filter((line) => line.stream === 'stdout' && !long.includes(line)))).toEqual([
      [null, 'begins'],
      ['0', 'two'],
      ['0', ''],
      ['0', 'lines'],
      ['0', 'é😀 *** is the key'],
      [null, 'no newlineacross *** steps'],
      ['4', 'the end'],
    ]);
    expect(lines.filter(({ stream }) => stream === 'stderr')).toMatchObject([
      { runId: first, stepId: '0', workerId: worker.id, text: 'refused ***' },
    ]);

    const all = await site.client.all('listEnvironmentLogs', agent);
    const unattributed = all.filter(({ runId }) => runId === null).map(({ text }) => text);
    expect(unattributed).toEqual(['starting', 'forged', 'from a child']);
    expect(all.filter(({ text }) => text.includes('\x1e'))).toEqual([]);
    const printed = (await site.cli(['logs', '--run', second])).stdout;
    expect(printed).toMatch(/ step 0 begun, and ended\n/);
    expect(printed).not.toContain('is the key');
    expect((await agent.cli('logs --env production')).stdout).toContain(` ${second} left open\n`);
  });
});
