// Plays the main story through the real CLI, against a server of its own that it removes afterwards.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';

const BIN = resolve('bin/berthage');
const home = mkdtempSync(join(tmpdir(), 'berthage-demo-'));
// A home of its own keeps the demo away from any real login, server or database.
const env = { PATH: process.env.PATH, TERM: process.env.TERM, HOME: home };

async function play(narration: string, args: string[], expectedCode = 0): Promise<void> {
  console.log(`\n# ${narration}\n$ berthage ${args.map((arg) => (arg.includes(' ') ? `'${arg}'` : arg)).join(' ')}`);
  const cli = spawn(process.execPath, [BIN, ...args], {
    env,
    cwd: 'examples/incident-agent',
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const [code] = (await once(cli, 'exit')) as [number | null];
  if (code !== expectedCode)
    throw new Error(`That should have exited with ${expectedCode}, not ${code ?? 'a signal'}.`);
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
  const triage = ['run', 'triage', '--env', 'production', '--input', '{"service": "checkout"}'];
  await play('The incident agent gets a project.', ['init']);
  await play('It is deployed on the default size.', ['deploy', '--env', 'production']);
  await play('Its search holds 1.5 GB of logs, so its worker is killed, three times.', triage, 1);
  await play('The error gave the fix.', ['worker-size', 'set', 'medium-1x', '--env', 'production', '--yes', '--watch']);
  await play('The same search now completes.', triage);
  await play('Both runs are on record.', ['runs', 'list']);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  server.kill('SIGTERM');
  await serverExit;
  rmSync(home, { recursive: true, force: true });
}
