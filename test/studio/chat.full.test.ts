import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { mockModel } from '../../examples/chat/mock-model';
import { accessibilityFaults, chromiumPath } from '../support/browser';
import { cleanEnv } from '../support/cli';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { vendor } from '../support/vendor';
import { endProcess, until } from '../support/wait';
import { button, shows, useStudio } from './use-studio';

const ANSWER = 'Your refund is on its way, and should reach your account within three days.';

describe.skipIf(!chromiumPath)('the example chat', () => {
  const site = useSharedInstallation();
  const open = useStudio(site);

  async function startExample(modelUrl) {
    const folder = mkdtempSync(join(site.folder, 'chat-'));
    cpSync('examples/chat', folder, { recursive: true });
    cpSync('dist/sdk', join(folder, 'node_modules/@berthage/sdk'), { recursive: true });
    const cwd = join(folder, 'agent');
    writeFileSync(join(cwd, 'berthage.yaml'), 'command: node worker.js\n');
    vendor(cwd, Object.keys(JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8')).dependencies));
    const { agent } = await newAgent(site, { size: 'small-1x' });
    await agent.call('setProjectSecret', { name: 'MODEL_URL', body: { value: modelUrl } });
    expect(await agent.cli('deploy --env production', { cwd })).toMatchObject({ code: 0 });

    const { token } = await agent.call('createServiceToken', { body: { name: 'chat', scopes: ['run'] } });
    const env = cleanEnv(folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: token, PORT: '0' });
    const backend = spawn(process.execPath, ['backend.js'], { cwd: folder, env, stdio: ['ignore', 'pipe', 'inherit'] });
    onTestFinished(() => endProcess(backend, 'SIGKILL'));
    return { agent, token, url: /http\S+/.exec(await once(backend.stdout, 'data'))[0] };
  }

  test('streams to a page of another origin, asks for approval, and shows the text once despite a kill', async () => {
    let answers = 0;
    const stallFirstAnswer = (word) => (word === ' way,' && ++answers === 1 ? new Promise(() => undefined) : undefined);
    const { agent, token, url } = await startExample(await loopbackServer(mockModel(stallFirstAnswer)));
    const studio = await open(site.client);
    // This tab has the cookie of Studio's session too, which must get it nowhere.
    const page = await studio.context().newPage();
    await page.goto(url);
    await button(page, 'Send').click();
    await shows(page, 'Allow refund with {"order":"1042"}?');
    await button(page, 'Approve').click();

    await shows(page, /^Your refund is on its$/);
    const [{ id: runId }] = (await agent.call('listRuns')).items;
    await studio.goto(`/projects/${agent.project}/runs/${runId}`);
    const inStudio = studio.getByRole('group', { name: 'Live output' });
    await shows(inStudio, 'Your refund is on its');
    await agent.signal((await agent.get(runId)).attempts.at(-1));

    await page.locator('form button:enabled').waitFor();
    expect(await page.getByRole('log').locator('p').allTextContents()).toEqual([
      'Please refund order 1042.',
      'I will ask for a refund.',
      ANSWER,
    ]);
    expect([answers, (await agent.get(runId)).output]).toEqual([2, ANSWER]);
    await until(async () => (await inStudio.textContent()) === `Step 0I will ask for a refund.Step 4${ANSWER}`);
    expect(await accessibilityFaults(studio)).toEqual([]);

    const tryFromPage = ([address, options]) => fetch(address, options).then(Boolean, () => false);
    for (const options of [{ credentials: 'include' }, { headers: { authorization: `Bearer ${token}` } }])
      expect(await page.evaluate(tryFromPage, [`${site.url}/v1/runs/${runId}`, options])).toBe(false);
  });
});
