import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Agent } from '../../support/agent';
import { endProcess } from '../../support/wait';
import { AGENT_FOLDER, deployAgent, startInstallation, workingSetMib } from '../berthage';
import { inTurns, row, timed } from '../figures';

/** After this long, V8 has given back what starting up took. */
const IDLE_MS = 12_000;

export async function measureWorkers(onEnd) {
  const site = await startInstallation(onEnd);
  const berthage = await deployAgent(site);
  const [resize, bareStart] = await inTurns([resizing(berthage), startingBare(site)], (act) => act(), 7);
  const idle = await idleMib(site, berthage);
  const [small, large] = [await peakOnResuming(berthage, 5), await peakOnResuming(berthage, 500)];
  return [
    row('Milliseconds to resize a worker, against twice its bare start + 500', resize.ms, 2 * bareStart.ms + 500, {
      atMost: 1,
    }),
    row('The same, against its bare start', resize.ms, bareStart.ms),
    row('MiB that an idle worker holds over bare Node', idle.worker - idle.bare, 25, { atMost: 1 }),
    row('Peak MiB resuming a 500 MiB journal, against a 5 MiB one + 64', large, small + 64, { atMost: 1 }),
  ];
}

/** From sending the request until the server has marked the new worker ready. */
function resizing({ agent }) {
  let resizes = 0;
  return async () => {
    const askedAt = Date.now();
    const deploymentId = await agent.beginResize(resizes++ % 2 === 0 ? 'small-1x' : 'small-2x');
    // Polling would take a core from the worker that is starting.
    await pause(1000);
    await agent.rollout(deploymentId);
    const [worker] = await agent.settlesAt(1);
    if (worker.deploymentId !== deploymentId) throw new Error('The resize did not replace the worker.');
    return { ms: Date.parse(worker.readyAt) - askedAt };
  };
}

/** The same program, with no cgroup or sandbox, from its start until its first request arrives. */
function startingBare(site) {
  const cwd = join(site.folder, 'bare');
  cpSync(AGENT_FOLDER, cwd, { recursive: true });
  cpSync('dist/sdk', join(cwd, 'node_modules/@berthage/sdk'), { recursive: true });
  return async () => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const env = { BERTHAGE_URL: `http://127.0.0.1:${server.address().port}`, BERTHAGE_WORKER_TOKEN: 'none' };
    let child;
    const ms = await timed(() => {
      child = spawn(process.execPath, ['worker.js'], { cwd, env, stdio: 'inherit' });
      return once(server, 'request');
    });
    await endProcess(child, 'SIGKILL');
    server.close().closeAllConnections();
    return { ms };
  };
}

async function idleMib(site, { agent }) {
  const bare = await Agent.create(site, undefined, { size: 'small-2x' });
  const artifactId = await bare.upload({ 'worker.js': 'setInterval(() => {}, 60_000);' });
  await bare.call('deploy', { body: { artifactId } });
  await pause(IDLE_MS);
  const [[worker], [bareWorker]] = [await agent.workers(), await bare.workers()];
  const held = { worker: workingSetMib(worker.pid), bare: workingSetMib(bareWorker.pid) };
  await bare.call('deleteProject');
  return held;
}

async function peakOnResuming({ agent }, journalMib) {
  const { id } = await agent.call('submitRun', { body: { workflow: 'resumes', input: { journalMib } } });
  const { output, attempts, error } = await agent.ended(id);
  if (output?.readMib !== journalMib || attempts.length !== 2) throw new Error(`It did not resume: ${error?.message}`);
  return output.peakMib;
}
