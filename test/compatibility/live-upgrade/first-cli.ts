import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { cleanEnv, spawnCli } from '../../support/cli';
import { unique } from '../../support/installation';

/** With the CLI at `bin` and the SDK that it ships, makes a project, deploys it, runs it, resizes it and looks at it. */
export async function workWithCli(site, bin, language) {
  const cwd = join(site.folder, `${language}-${unique()}`);
  mkdirSync(cwd);
  const env = cleanEnv(site.folder, { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: site.token });
  const cli = async (command) => {
    const { code, stdout, stderr } = await spawnCli(command, { bin, env, cwd });
    expect(code, `${command}\n${stdout}${stderr}`).toBe(0);
    return stdout;
  };

  expect(await cli('--version')).toBe('0.1.0\n');
  await cli(`init --template ${language}`);
  await cli('deploy');
  const run = JSON.parse(await cli('run hello --input {"name":"Ada"} --json'));
  expect(run).toMatchObject({ status: 'completed', output: { greeting: 'Hello, Ada' } });
  expect(await cli(`runs show ${run.id}`)).toContain('Hello, Ada');
  expect(await cli('runs list')).toContain(run.id);
  await cli('worker-size set small-1x --env preview --yes --watch');
  expect(await cli('env workers preview')).toContain('small-1x');
  for (const command of ['worker-size advise', 'deployment list', 'incidents list', 'usage', 'quota', 'logs'])
    await cli(command);
}
