import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from './current-test';
import { agentFolder } from './agent';
import { cleanEnv } from './cli';
import { newAgent } from './fixtures';
import { endProcess } from './wait';

/** A project with an environment whose workers the test runs itself, and a folder with the scripted agent and the SDK. */
export async function hostedAgent(site, hosting, { files, ...settings } = {}) {
  const { agent: managed, world } = await newAgent(site);
  await managed.call('createEnvironment', { body: { name: 'own', hosting, ...settings } });
  const folder = agentFolder(site, files);
  cpSync('dist/sdk', join(folder, 'node_modules/@berthage/sdk'), { recursive: true });
  return { agent: managed.in('own'), world, folder };
}

/** Runs a program until the test ends. `exited` gives its exit code or signal, and `output` grows with what it prints. */
export function runProgram(site, [command, ...args], { cwd, env }) {
  const child = spawn(command, args, { cwd, env: cleanEnv(site.folder, env), stdio: ['ignore', 'pipe', 'pipe'] });
  const program = { child, output: '', exited: once(child, 'close').then(([code, signal]) => code ?? signal) };
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (program.output += text));
  onTestFinished(() => endProcess(child, 'SIGKILL'));
  return program;
}
