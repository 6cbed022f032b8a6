import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';

export const BIN = resolve('bin/berthage');

/** These handle signals, or load the server's code, which reads its settings from the environment of its process. */
const NEEDS_A_PROCESS = /^(server|dev|backup|restore|doctor|auth recover)( |$)/;

const wordsOf = (args) => (typeof args === 'string' ? args.split(' ') : args);

/** Nothing of the developer's own login, server or settings reaches a test. */
export function cleanEnv(home, env = {}) {
  return { PATH: process.env.PATH, TMPDIR: home, HOME: home, ...env };
}

/**
 * Runs the built CLI, in this process where the command allows it: starting Node costs far more than most commands do.
 * Without `input`, its standard input is a pipe that stays open.
 */
export function runCli(args, options) {
  return (NEEDS_A_PROCESS.test(wordsOf(args).join(' ')) ? spawnCli : callCli)(args, options);
}

/**
 * Runs `backup`, `restore` or `auth recover` in this process too, which loads the server's code once and not for each command. It replaces
 * `process.env` meanwhile, so no other test of the file may run at the same time. Paths have to be absolute.
 */
export async function runCliAlone(args, { env, input }) {
  const own = process.env;
  process.env = env;
  try {
    return await callCli(args, { env, input });
  } finally {
    process.env = own;
  }
}

async function callCli(args, { env, cwd = '.', input }) {
  // Required, since vitest would compile an imported file again.
  const cli = createRequire(import.meta.url)(resolve('dist/run-cli.js'));
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  if (input !== undefined) stdin.end(input);
  const printed = { stdout: text(stdout), stderr: text(stderr) };
  const code = await cli.runCli(wordsOf(args), { env, workingFolder: cwd, stdin, stdout, stderr });
  stdout.end();
  stderr.end();
  return { stdout: await printed.stdout, stderr: await printed.stderr, code };
}

/** As `runCli`, but through bin/berthage in a process of its own. */
export async function spawnCli(args, { env, cwd, input, bin = BIN }) {
  const child = spawn(process.execPath, [bin, ...wordsOf(args)], { env, cwd });
  // A command may refuse its input without reading all of it.
  if (input !== undefined) child.stdin.on('error', () => undefined).end(input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { stdout, stderr, code };
}
