import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'shell-quote';
import { expect, test } from 'vitest';
import { agentFolder } from '../support/agent';
import { newAgent, useSharedInstallation } from '../support/fixtures';
import { loopbackServer } from '../support/loopback-server';
import { commandsIn, pageAt } from './pages';

const site = useSharedInstallation();

/** The workflows that the guides' commands name, and one for each state in which a guide finds a run. */
const WORKER = `
import { serve, tool, workflow } from '@berthage/sdk';
const crash = tool('pay', { recoveryPolicy: 'hold' }, () => process.exit(1));
const failedOn = new Set();
await serve({
  workflows: [
    ...['triage', 'report', 'extract', 'summarize'].map((name) => workflow(name, () => 'done')),
    workflow('waiting', (_, ctx) => ctx.waitFor('approval')),
    workflow('held', (_, ctx) => ctx.call(crash, 30)),
    workflow('failed', (input) => {
      if (failedOn.has(input)) return 'done';
      failedOn.add(input);
      throw new Error('It broke.');
    }),
  ],
});`;

/** What a reader would have in the folder. */
const FILES = { 'worker.js': WORKER, 'inputs.jsonl': '1\n2\n', 'request.json': '{}', '.env': 'REGION=eu-west-1\n' };

/** These need what only a reader has: an id from their own runs, or enough runs for advice that changes something. */
const LEFT_OUT = /^berthage (search 52b669|worker-size advise .*--apply|auth login)/;

test('the commands of the guides for everyday work succeed, in the order of their pages', async () => {
  const { agent } = await newAgent(site, { size: null });
  const cwd = agentFolder(site, { ...FILES, 'berthage.yaml': `project: ${agent.project}\ncommand: node worker.js\n` });
  const receiver = await loopbackServer((_request, response) => response.end());
  const variables = {};

  async function berthage(command) {
    const args = parse(command.replace(/https:\/\/(app\.)?example\.com/, receiver), variables)
      .filter((word) => typeof word === 'string')
      .slice(1);
    // A reader would answer these commands' questions in the terminal.
    const asks = /^(worker-size set|env delete|runs retry --)/.test(args.join(' '));
    const { code, stdout, stderr } = await site.cli(asks ? [...args, '--yes'] : args, { cwd, input: 'a value\n' });
    expect(code, `${command}\n${stdout}${stderr}`).toBe(0);
    variables.DEPLOYMENT = /\bdep_\w+/.exec(args[0] === 'deploy' ? stdout : '')?.[0] ?? variables.DEPLOYMENT;
    variables.WEBHOOK ??= args[0] === 'webhook' ? /\bwhk_\w+/.exec(stdout + stderr)[0] : undefined;
  }

  /** `runIs` gives the status that `$RUN` needs for each command. */
  async function follow(guide, runIs = () => undefined) {
    const commands = pageAt(`docs/guides/${guide}.md`)
      .blocks.filter(({ language }) => language === 'sh')
      .flatMap(commandsIn)
      .filter(({ command }) => command.startsWith('berthage ') && !LEFT_OUT.test(command));
    expect(commands.length).toBeGreaterThan(0);
    for (const { command } of commands) {
      const status = command.includes('$RUN') && runIs(command);
      if (status)
        await agent.becomes((variables.RUN = await agent.submit([], { workflow: status, input: command })), status);
      await berthage(command);
    }
  }

  // A rollback needs earlier code to return to.
  await berthage('berthage deploy --env production');
  await berthage('berthage deploy --env staging');
  writeFileSync(join(cwd, 'version.js'), '// The second version.');
  await follow('deployments');

  await follow('starting-runs');
  await follow('schedules');
  await follow('waiting', () => 'waiting');
  await follow('tools', (command) => command.includes('show') && 'held');
  await follow('failed-runs', (command) => (command.includes('retry') ? 'failed' : 'waiting'));
  await follow('finding-runs', (command) => command.includes('show') && 'failed');
  for (const guide of ['choose-a-size', 'secrets', 'webhooks', 'hosting', 'ci']) await follow(guide);
});
