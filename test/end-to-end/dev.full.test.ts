import { spawn } from 'node:child_process';
import { renameSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { BIN, cleanEnv } from '../support/cli';
import { onTestFinished } from '../support/current-test';
import { dev } from '../support/customer-hosted';
import { openStream } from '../support/event-stream';
import { useSharedInstallation } from '../support/fixtures';
import { hostedAgent } from '../support/own-workers';
import { until } from '../support/wait';

const site = useSharedInstallation();

const workerWith = (afterServe) => `
  import { serve, workflow } from '@berthage/sdk';
  const variables = workflow('variables', () => process.env);
  const faults = {
    throws: () => new Promise(() => setTimeout(() => { throw new Error('in a timer'); })),
    exits: () => process.exit(3),
  };
  const fault = workflow('fault', (kind, ctx) => ctx.step('fault', faults[kind]));
  const talk = workflow('talk', (_, ctx) => ctx.step('talk', ({ emit }) => (console.log('a plain line'), emit('a chunk'))));
  await serve({ workflows: [variables, fault, talk] })${afterServe}`;

async function developing(files, prepare = () => undefined) {
  const { agent, folder } = await hostedAgent(site, 'customer', { files: { 'worker.js': workerWith(''), ...files } });
  prepare(folder);
  const program = dev(site, folder, `--project ${agent.project} --env own`);
  const variables = async () => (await agent.run([], { workflow: 'variables' })).output;
  return { agent, folder, program, variables };
}

test.concurrent('no worker starts until all of .env can be read, and then every line reaches it', async () => {
  const { folder, program, variables } = await developing({}, (folder) =>
    symlinkSync(site.folder, join(folder, '.env')),
  );
  const save = (text) => {
    writeFileSync(`${folder}.env`, text, 'utf16le');
    renameSync(`${folder}.env`, join(folder, '.env'));
  };
  await until(() => /Cannot read .*\.env: EISDIR/.test(program.output));
  save('A=1');
  await until(() => program.output.includes('has NUL bytes'));
  save('\ufeffAPP_A=1\nhunter2');
  await until(() => /\.env: Line 2 is not NAME=value.*cannot be read; waiting for a change/s.test(program.output));
  expect(program.output).not.toContain('started');

  save('\ufeffAPP_A=1\n  \nAPP_B=2\nAPP_C=3#hunter2\nTMPDIR=hunter2');
  expect(await variables()).toMatchObject({ APP_A: '1', APP_B: '2', APP_C: '3' });
  expect(program.output).toMatch(/\.env: Line 4 has a #.*\.env: TMPDIR is also set in your shell/s);
  expect(program.output).not.toContain('hunter2');
});

test.concurrent.each(['node worker.js', 'node worker.js | cat'])(
  'code after serve finishes on a reload and on Ctrl-C, and keeps its unfinished line, under: %s',
  async (command) => {
    const { folder, program, variables } = await developing({
      'berthage.yaml': `command: ${command}\n`,
      'worker.js': workerWith(`; setTimeout(() => process.stdout.write('flushed\\r'), 300);`),
    });
    await variables();
    writeFileSync(join(folder, '.env'), 'ROUND=2');
    await until(() => program.output.match(/started wrk_/g).length === 2);
    expect(await variables()).toMatchObject({ ROUND: '2' });
    program.child.kill('SIGINT');
    expect(await program.exited).toBe(0);
    expect(program.output.match(/flushed\r\n/g)).toHaveLength(2);
  },
);

test.concurrent.each([
  ['throws', '', 'exited with code 1; restarting'],
  ['throws', '.catch(() => setInterval(() => {}, 1000));', 'after it stopped taking runs; killing it'],
  ['exits', '', 'exited with code 3; restarting'],
])('a worker that asks to be replaced after a step %s is started again (%#)', async (fault, afterServe, said) => {
  const { agent, program, variables } = await developing({ 'worker.js': workerWith(afterServe) });
  const first = (await variables()).BERTHAGE_WORKER_ID;
  expect((await agent.run([], { workflow: 'fault', input: fault })).status).toBe('failed');
  await until(() => program.output.includes(said));
  expect((await variables()).BERTHAGE_WORKER_ID).not.toBe(first);
});

test.concurrent('"dev" and "run" say what a run waits for, and how to answer it', async () => {
  const worker = `import { serve, workflow } from '@berthage/sdk';
    await serve({ workflows: [workflow('ask', (_, ctx) => ctx.waitFor('go'))] });`;
  const { agent, folder, program } = await developing({ 'worker.js': worker });
  const run = spawn(process.execPath, [BIN, ...`run ask --env own --project ${agent.project}`.split(' ')], {
    env: cleanEnv(folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token }),
  });
  onTestFinished(() => run.kill());
  let said = '';
  run.stderr.on('data', (chunk) => (said += chunk));
  const output = text(run.stdout);

  const told = /is waiting for a signal until .*berthage (runs signal \w+ go --step 0 --value) JSON/s;
  await until(() => told.test(program.output) && told.test(said));
  await site.cli(`${told.exec(said)[1]} 42`);
  expect(await output).toBe('42\n');
});

test('a run emits, and what it prints is shown as it is', async () => {
  const { agent, program } = await developing({});
  const runId = await agent.submit([], { workflow: 'talk' });
  await (await openStream(site, runId)).shows('chunk 0 "a chunk"');
  await until(() => program.output.includes('a plain line'));
  expect(program.output).toMatch(/^a plain line$/m);
});
