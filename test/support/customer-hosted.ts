import { BIN } from './cli';
import { onTestFinished } from './current-test';
import { hostedAgent, runProgram } from './own-workers';
import { endProcess } from './wait';

/** A customer-hosted environment, and `start` to run a worker that joins it. */
export async function customerAgent(site, settings) {
  const { agent, world, folder } = await hostedAgent(site, 'customer', settings);
  const credential = await agent.call('createServiceToken', {
    body: { name: 'workers', scopes: ['worker'], environment: 'own' },
  });
  const start = (env, command = [process.execPath, 'worker.js']) =>
    runProgram(site, command, {
      cwd: folder,
      env: { BERTHAGE_URL: site.url, BERTHAGE_TOKEN: credential.token, ...env },
    });
  return { agent, world, folder, start, credential };
}

/** Runs `berthage dev` until the test ends. */
export function dev(site, cwd, flags = '') {
  const env = {
    BERTHAGE_URL: site.url,
    BERTHAGE_TOKEN: site.token,
    HOME: process.env.HOME,
    PYTHONDONTWRITEBYTECODE: '1',
  };
  const program = runProgram(site, [process.execPath, BIN, 'dev', ...flags.split(' ').filter(Boolean)], { cwd, env });
  // It has to end its worker, which a SIGKILL would leave behind. The second signal cuts the drain short.
  onTestFinished(() => (program.child.kill('SIGINT'), endProcess(program.child, 'SIGTERM')));
  return program;
}
