import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { deployAndGreet, manifest, nodeWorkspace, projectWith } from '../support/projects';

const site = useSharedInstallation();

test('an agent that imports only packages of its workspace needs no install', async () => {
  const { agent } = await newAgent(site);
  const root = projectWith(site.folder, {
    ...nodeWorkspace({ range: 'workspace:*' }),
    'packages/core/index.js': "export const word = process.cwd().split('/').slice(-2).join();",
  });
  expect(await deployAndGreet(agent, join(root, 'apps/agent'))).toBe('apps,agent');
});

test('a command whose file is ignored is refused before the upload', async () => {
  const { agent } = await newAgent(site);
  const files = { 'berthage.yaml': manifest('node dist/worker.js'), '.gitignore': 'dist/', 'dist/worker.js': '' };
  expect(await deployAndGreet(agent, projectWith(site.folder, files))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('dist/worker.js, which the rule "dist/" in .gitignore leaves out'),
  });
  expect(await site.sql('SELECT id FROM artifacts WHERE project_id = $1', [agent.projectId])).toEqual([]);
});

test('a command whose program the server lacks fails before any worker starts', async () => {
  const { agent } = await newAgent(site);
  expect((await agent.deploy({ 'berthage.yaml': manifest('no-such-runner worker.js') })).error).toMatchObject({
    code: 'STARTUP_FAILED',
    message: expect.stringMatching(
      /^The command runs no-such-runner\. The server has no no-such-runner\. .*have it installed/,
    ),
  });
  expect([...(await agent.workers()), ...(await agent.workers('exited'))]).toEqual([]);
});

test.skipIf(spawnSync('uv', ['--version']).status === 0)(
  'a project of uv is told what to install on a server without it',
  async () => {
    const { agent } = await newAgent(site);
    const files = { 'berthage.yaml': manifest('uv run worker.py', 'uv sync --frozen'), 'worker.py': '', 'uv.lock': '' };
    expect(await deployAndGreet(agent, projectWith(site.folder, files))).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/The server has no uv\. Have it installed.*pip install uv && uv sync/),
    });
  },
);
