import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { newAgent, useSharedInstallation } from '../support/fixtures';

const site = useSharedInstallation();

test('the Python template deploys as it is', async () => {
  const { agent } = await newAgent(site);
  const cwd = mkdtempSync(join(site.folder, 'python-'));
  expect((await agent.cli('init --template python', { cwd })).stdout).toContain('Wrote worker.py');
  expect((await site.cli('deploy', { cwd })).code).toBe(0);
  const run = JSON.parse(
    (await site.cli(['run', 'hello', '--json', '--input', '{"name": "Berthage"}'], { cwd })).stdout,
  );
  expect(run.output).toEqual({ greeting: 'Hello, Berthage', letters: 8 });
  expect(run.attempts[0].peakMemoryMib).toBeGreaterThan(0);
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(await agent.in('preview').workers()).toMatchObject([{ sdk: `python/${version}` }]);
});
