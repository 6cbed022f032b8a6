import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { endProcess, freePort, until } from '../support/wait';
import { send } from './load';

const FOLDER = resolve('test/bench/restate');
const PACKAGE = `@restatedev/restate-server-${process.platform}-${process.arch}`;

function succeeds(attempt) {
  return until(
    () => attempt().catch((error) => error),
    (answer) => !(answer instanceof Error),
  );
}

/** Restate with its default settings, on loopback and with its telemetry off. Its service runs in `processes` processes. */
export async function startRestate(onEnd, { processes = 1 } = {}) {
  const binary = join(FOLDER, 'node_modules', PACKAGE, 'bin/restate-server');
  if (!existsSync(binary))
    execFileSync('npm', ['ci', '--ignore-scripts'], { cwd: FOLDER, stdio: ['ignore', process.stderr, process.stderr] });
  const data = mkdtempSync(join(tmpdir(), 'restate-'));
  onEnd(() => rmSync(data, { recursive: true, force: true }));

  const [node, ingress, admin, service] = [await freePort(), await freePort(), await freePort(), await freePort()];
  const env = {
    DO_NOT_TRACK: '1',
    RESTATE_DISABLE_TELEMETRY: 'true',
    RESTATE_LOGGING: 'ERROR',
    RESTATE_LOG_FILTER: 'error',
    RESTATE_ADVERTISED_ADDRESS: `http://127.0.0.1:${node}/`,
    RESTATE_BIND_ADDRESS: `127.0.0.1:${node}`,
    RESTATE_INGRESS__BIND_ADDRESS: `127.0.0.1:${ingress}`,
    RESTATE_ADMIN__BIND_ADDRESS: `127.0.0.1:${admin}`,
  };
  for (const [command, ...args] of [
    [binary, '--base-dir', data, '--listen-mode', 'tcp', '--bind-ip', '127.0.0.1', '--advertised-host', '127.0.0.1'],
    [process.execPath, join(FOLDER, 'service.js'), String(service), String(processes)],
  ]) {
    const child = spawn(command, args, { env, stdio: 'ignore' });
    onEnd(() => endProcess(child, 'SIGKILL'));
  }

  const contender = (name, target) => ({
    name,
    run: (handler, input) => send('POST', `http://127.0.0.1:${ingress}/${target}/${handler}`, {}, input),
  });
  const restate = contender('Restate', 'bench');
  await succeeds(() =>
    send('POST', `http://127.0.0.1:${admin}/deployments`, {}, { uri: `http://127.0.0.1:${service}` }),
  );
  await succeeds(() => restate.run('steps', { number: 0 }));

  /** Starts a run that waits for an awakeable. Gives a function that resolves that, and then gives the run's output. */
  const beginWait = async () => {
    const listener = createServer().listen(0, '127.0.0.1');
    await once(listener, 'listening');
    const output = restate.run('signalled', { url: `http://127.0.0.1:${listener.address().port}` });
    const [request, response] = await once(listener, 'request');
    response.setHeader('connection', 'close').end();
    listener.close();
    const url = `http://127.0.0.1:${ingress}/restate/awakeables/${request.url.split('/')[1]}/resolve`;
    return () => send('POST', url, {}, true).then(() => output);
  };
  return { ...restate, beginWait, tuned: contender('Restate, tuned', 'tuned') };
}
