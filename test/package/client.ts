import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

const APPLICATION = `
import type { Workflow } from '@berthage/sdk';
import { Berthage } from '@berthage/sdk/client';

type Triage = Workflow<{ logsMib: number }, { matches: number }>;

export async function triage(url: string, token: string): Promise<number> {
  const berthage = new Berthage({ url, token, project: 'incident-agent' });
  const run = await berthage.start<Triage>('triage', { logsMib: 320 });
  for await (const event of run.follow()) if (event.type === 'run' && event.run.error) throw new Error(event.run.error.message);
  return (await run.result()).matches;
}

export async function mistakes(berthage: Berthage): Promise<string> {
  // @ts-expect-error The input has the wrong type.
  await berthage.start<Triage>('triage', { logsMib: '320' });
  // @ts-expect-error The input is missing.
  await berthage.start<Triage>('triage');
  // @ts-expect-error The output is no string.
  return berthage.run<Triage>('run_1').result();
}
`;

/** Uses both clients as they are installed in `folder`, against the demo at `url`. `run` runs a command there. */
export function checkClients(folder, url, run, pythonPath) {
  const token = readFileSync(join(folder, '.local/share/berthage/admin-token'), 'utf8').trim();
  // A browser loads this one file as it is.
  assert.doesNotMatch(readFileSync(join(folder, 'node_modules/@berthage/sdk/client.js'), 'utf8'), /^import /m);

  writeFileSync(join(folder, 'application.ts'), APPLICATION);
  const options = ['--strict', '--module', 'nodenext', '--target', 'es2022'];
  run(resolve('node_modules/typescript-native/bin/tsc'), [...options, 'application.ts']);
  const main = `import { triage } from './application.js'; console.log(await triage(...process.argv.slice(1)))`;
  assert.equal(run(process.execPath, ['--input-type=module', '-e', main, url, token]), '20\n');

  const python = `import sys; sys.path.insert(0, sys.argv.pop()); from berthage.client import Berthage
berthage = Berthage(*sys.argv[1:], project="incident-agent")
print(berthage.run(next(berthage.list(status="completed"))["id"]).result()["matches"])`;
  assert.equal(run('python3', ['-B', '-c', python, url, token, pythonPath]), '20\n');
}
