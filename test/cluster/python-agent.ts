import { appendFileSync, cpSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Installation } from '../support/installation';
import { serveWheels } from '../support/python-index';
import { agentIn } from './contract';
import { CACHE } from './tools';

/** The server that the guest has on its forwarded port. */
export function siteInGuest(guest, token) {
  const site = Object.assign(new Installation(), { token, url: `http://127.0.0.1:${guest.ports.server}` });
  site.client = site.clientFor(token);
  onTestFinished(() => site.dispose());
  return site;
}

/** The Python example with a dependency, deployed with the manifest that `berthage init` writes for it. */
export async function deployPythonAgent(site, guest) {
  const { agent } = await agentIn({ site, guest });
  const cwd = mkdtempSync(join(site.folder, 'python-'));
  cpSync('examples/incident-agent-python/worker.py', join(cwd, 'incident.py'));
  cpSync('examples/incident-agent-python/logs.py', join(cwd, 'logs.py'));
  cpSync('test/cluster/python-agent', cwd, { recursive: true });
  writeFileSync(join(cwd, 'requirements.txt'), 'wheel\n');
  expect(await agent.cli('init --template python', { cwd })).toMatchObject({ code: 0 });

  const index = guest.expose('index', await serveWheels(join(CACHE, 'root/usr/share/python-wheels')));
  const secrets = { PIP_INDEX_URL: index, PIP_TRUSTED_HOST: new URL(index).hostname };
  for (const [name, value] of Object.entries(secrets))
    await agent.call('setEnvironmentSecret', { name, body: { value } });
  appendFileSync(join(cwd, 'berthage.yaml'), `installSecrets: [${Object.keys(secrets).join(', ')}]\n`);
  const deployed = await agent.cli('deploy --env production', { cwd });
  expect(deployed, deployed.stdout + deployed.stderr).toMatchObject({ code: 0 });

  const run = async (workflow, input) => agent.ended((await agent.call('submitRun', { body: { workflow, input } })).id);
  /** Whether the agent has its dependency, and can connect to each address. */
  const expectToReach = async (expected) =>
    expect(await run('probe', Object.keys(expected))).toMatchObject({
      error: null,
      output: { dependency: expect.stringMatching(/^\d/), reached: Object.values(expected) },
    });
  return { agent, run, expectToReach };
}
