import { execFileSync, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { startPostgres } from '../support/services/services';
import { endProcess, freePort, until } from '../support/wait';
import { send } from './load';

const FOLDER = resolve('test/bench/dbos');

/**
 * DBOS on a PostgreSQL of its own, with fsync on. It is a library, so one process takes the requests and runs the workflows:
 * either `direct`, which is its quickest way, or `queued`, which is how it spreads runs over workers.
 */
export async function startDbos(onEnd) {
  if (!existsSync(join(FOLDER, 'node_modules/@dbos-inc/dbos-sdk')))
    execFileSync('npm', ['ci', '--ignore-scripts'], { cwd: FOLDER, stdio: ['ignore', process.stderr, process.stderr] });
  const postgres = await startPostgres({ fsync: true });
  onEnd(() => postgres.dispose());

  const port = await freePort();
  const databaseUrl = postgres.url.replace(/postgres$/, 'dbos');
  const child = spawn(process.execPath, ['service.js', String(port), databaseUrl], {
    cwd: FOLDER,
    env: { DO_NOT_TRACK: '1' },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onEnd(() => endProcess(child, 'SIGKILL'));
  let output = '';
  child.stdout.on('data', (text) => (output += text));
  await until(() => {
    if (child.exitCode !== null) throw new Error(`DBOS exited with ${child.exitCode}:\n${output}`);
    return output.includes('listening');
  });

  const contender = (way) => ({
    name: `DBOS, ${way}`,
    run: (workflow, input) => send('POST', `http://127.0.0.1:${port}/${way}/${workflow}`, {}, input),
  });
  return { direct: contender('direct'), queued: contender('queued') };
}
