import { existsSync, lstatSync } from 'node:fs';
import { join } from 'node:path';
import { readEnvFile } from '@berthage/contracts';
import { Failure } from '../failure';
import { readTextFile } from '../text-file';
import { say } from './say';

const SET_BY_DEV = /^BERTHAGE_(URL|TOKEN|WORKER_ID|WORKER_TOKEN)$/;

/** The variables of the folder's .env, under those of the shell. It says which lines do not reach the worker as written. */
export function variablesFor(folder: string): NodeJS.ProcessEnv {
  const { variables, problems } = readEnvFile(textOf(join(folder, '.env')));
  for (const { message } of problems) say(`.env: ${message}`);
  if (problems.some(({ isUnreadable }) => isUnreadable)) throw new Failure('.env has lines that cannot be read');
  for (const { name, value } of variables) {
    if (SET_BY_DEV.test(name)) say(`.env: ${name} is left out, since dev connects the worker itself.`);
    else if ((process.env[name] ?? value) !== value) say(`.env: ${name} is also set in your shell, whose value wins.`);
  }
  return { ...Object.fromEntries(variables.map(({ name, value }) => [name, value])), ...process.env };
}

function textOf(path: string): string {
  // Some people give their Python virtual environment this name.
  if (lstatSync(path, { throwIfNoEntry: false }) === undefined || existsSync(join(path, 'pyvenv.cfg'))) return '';
  let text: string;
  try {
    text = readTextFile(path);
  } catch (error) {
    throw error instanceof Failure ? error : new Failure(`Cannot read ${path}: ${(error as Error).message}`);
  }
  // No variable can hold a NUL, and UTF-16 without a byte-order mark is full of them.
  if (text.includes('\0')) throw new Failure(`${path} has NUL bytes in it. Save it as UTF-8.`);
  return text;
}
