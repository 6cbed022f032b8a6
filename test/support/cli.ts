import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';

export const BIN = resolve('bin/berthage');

/** Nothing of the developer's own login, server or settings reaches a test. */
export function cleanEnv(home, env = {}) {
  return { PATH: process.env.PATH, TMPDIR: home, HOME: home, ...env };
}

/** Runs the real CLI. Without `input`, its standard input is a pipe that stays open. */
export async function runCli(args, { env, cwd, input }) {
  const child = spawn(process.execPath, [BIN, ...(typeof args === 'string' ? args.split(' ') : args)], { env, cwd });
  if (input !== undefined) child.stdin.end(input);
  const result = { stdout: '', stderr: '' };
  for (const stream of ['stdout', 'stderr'])
    child[stream].setEncoding('utf8').on('data', (text) => (result[stream] += text));
  const [code] = await once(child, 'close');
  return { ...result, code };
}
