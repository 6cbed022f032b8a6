// Plays the main story through the real CLI, against a server of its own that it removes afterwards.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';

const BIN = resolve('bin/berthage');
const cwd = 'examples/incident-agent';
const home = mkdtempSync(join(tmpdir(), 'berthage-demo-'));
// A home of its own keeps the demo away from any real login, server or database.
const env = { PATH: process.env.PATH, TERM: process.env.TERM, HOME: home };

async function play(narration: string, args: string[], expectedCode = 0): Promise<void> {
  console.log(`\n# ${narration}\n$ berthage ${args.map((arg) => (arg.includes(' ') ? `'${arg}'` : arg)).join(' ')}`);
  const cli = spawn(process.execPath, [BIN, ...args], {
    env,
    cwd,
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const [code] = (await once(cli, 'exit')) as [number | null];
  if (code !== expectedCode)
    throw new Error(`That should have exited with ${expectedCode}, not ${code ?? 'a signal'}.`);
}

function triage(logsMib: number): string[] {
  return ['run', 'triage', '--env', 'production', '--input', `{"logsMib": ${logsMib}}`];
}

function newestIncident(): string {
  const listing = execFileSync(process.execPath, [BIN, 'incidents', 'list', '--json'], { env, cwd, encoding: 'utf8' });
  return (JSON.parse(listing) as { items: [{ id: string }] }).items[0].id;
}

console.log('$ berthage server');
const server = spawn(process.execPath, [BIN, 'server', '--port', '0'], {
  env: { ...env, BERTHAGE_LOG_LEVEL: 'error' },
  stdio: ['ignore', 'pipe', 'inherit'],
});
const serverExit = once(server, 'exit');
// Ctrl-C reaches the children too. Outliving it lets the clean-up below run.
process.on('SIGINT', () => undefined);
try {
  for await (const line of createInterface(server.stdout)) {
    console.log(line);
    if (line.includes('is listening on')) break;
  }
  await play('The incident agent gets a project.', ['init']);
  await play('It is deployed on the default size.', ['deploy', '--env', 'production']);
  await play('Its search holds 1.5 GB of logs, so its worker is killed, three times.', triage(1536), 1);
  const incident = newestIncident();
  await play('The incident says who held the memory.', ['incidents', 'show', incident]);
  await play('One command applies the fix, and the same run goes on to its end.', [
    'incidents',
    'fix',
    incident,
    '--yes',
  ]);
  await play('A search of 2.2 GB is too large for the new size too, but it is not killed.', triage(2250));
  await play('Its worker grew while it ran, and will shrink again.', ['env', 'workers', '--env', 'production']);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  server.kill('SIGTERM');
  await serverExit;
  rmSync(home, { recursive: true, force: true });
}
