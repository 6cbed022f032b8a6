import { expect, test } from 'vitest';
import { runCli } from '../support/cli';

// completion.full.test.ts types into real shells.
test.each([
  ['worker-', 'worker-size'],
  ['--project admin admin size ret', 'retire'],
  ['deploy . --max-r', '--max-replicas'],
  ['runs list --output=j', '--output=json'],
])('a shell that asks about "%s" is offered %s', async (typed, offered) => {
  const { stdout } = await runCli(`__complete -- ${typed}`, { env: {} });
  expect(stdout.replace(/\t.*/g, '')).toBe(`${offered}\n`);
});
