// The scripts that Docker and Kubernetes run, with a folder in place of the container's /tmp. test/cluster has the real engines.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { SCRATCH } from '../../libs/runtimes/src/containers/engine';
import * as scripts from '../../libs/runtimes/src/containers/scripts';
import { installScriptInputs } from '../../libs/runtimes/src/install-script';
import { projectWith } from '../support/projects';

/** Returns a function that runs a script in a new container, to which `bundle` has been delivered. */
function containerWith(parent, bundle) {
  const scratch = mkdtempSync(join(parent, 'container-'));
  const run = (script, { input, env } = {}) =>
    execFileSync('/bin/sh', ['-c', script.replaceAll(`${SCRATCH}/`, `${scratch}/`)], {
      input,
      env: { PATH: '/usr/bin:/bin', ...env },
    });
  run(scripts.receiveBundle(bundle.length), { input: bundle });
  return run;
}

test("a container's worker finds what the install, in another container, put in its home folder", () => {
  const parent = mkdtempSync(join(tmpdir(), 'berthage-containers-'));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  const command = 'mkdir -p ~/.cache/models && head -c 100000 /dev/zero > ~/.cache/models/weights';
  const workerCommand = 'sh worker.sh';
  const folder = projectWith(parent, { 'worker.sh': 'wc -c < ~/.cache/models/weights' });

  const inInstall = containerWith(parent, execFileSync('tar', ['-cz', '.'], { cwd: folder }));
  inInstall(scripts.END_INSTALL);
  const env = installScriptInputs({ command, workerCommand, maxResultBytes: 2 ** 20, maxResultFiles: 100 });
  inInstall(scripts.CONTAINER_INSTALL_SCRIPT, { env });
  const installed = inInstall(scripts.sendInstalled(2 ** 20));
  inInstall(`rm -r ${SCRATCH}/home`);

  expect(String(containerWith(parent, installed)(scripts.workerScript(workerCommand))).trim()).toBe('100000');
});
