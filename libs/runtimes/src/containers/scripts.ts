import { PYTHON_SDK_PATH, replacingItsShell } from '@berthage/contracts';
import { INSTALL_FOLDER, INSTALL_RESULT, INSTALL_SCRIPT, USE_INSTALLED } from '../install-script';
import { OFFER_PIP } from '../install-steps/pip';
import { SCRATCH } from './engine';

// Code goes in, and an install's result comes out, through the engine's exec. So a container needs no route to the
// controller, no shared disk and no credential for its code, and the base image needs only a shell and tar.

const CODE = `${SCRATCH}/code`;
const HOME = `${SCRATCH}/home`;

const awaiting = (mark: string): string => `until [ -e ${SCRATCH}/.${mark} ]; do sleep 0.2; done`;
const marking = (mark: string): string => `: > ${SCRATCH}/.${mark}`;

function onceDelivered(packagesFolder: string): string {
  const pythonPackages = `${packagesFolder}/.berthage/python`;
  return `
    ${awaiting('delivered')}
    cd ${CODE}
    export HOME=${HOME} TMPDIR=${HOME} PYTHONPATH=${packagesFolder}/${PYTHON_SDK_PATH} PYTHONUSERBASE=${pythonPackages}
    export PATH="${packagesFolder}/node_modules/.bin:${pythonPackages}/bin:$PATH"
    if [ -d /sys/fs/cgroup/memory ]; then
      export BERTHAGE_CGROUP_DIR=/sys/fs/cgroup/memory BERTHAGE_CPU_CGROUP_DIR=/sys/fs/cgroup/cpu
    fi`;
}

export function workerScript(command: string): string {
  return `${onceDelivered(CODE)}\n${USE_INSTALLED}\n${replacingItsShell(command)}`;
}

/** It stays until its result has been taken, since nothing can be read from a pod that has ended. */
export const CONTAINER_INSTALL_SCRIPT = `
  ${onceDelivered(`${HOME}/${INSTALL_FOLDER}`)}
  ${OFFER_PIP}
  ${INSTALL_SCRIPT}
  ${marking('installed')}
  ${awaiting('taken')}`;

/** By length, because not every engine passes the end of input on. */
export function receiveBundle(bytes: number): string {
  return `mkdir -p ${CODE} ${HOME} && head -c ${bytes} | tar -xzmof - -C ${CODE} && ${marking('delivered')}`;
}

export function sendInstalled(maxBytes: number): string {
  return `${awaiting('installed')}; head -c ${maxBytes} ${HOME}/${INSTALL_RESULT}`;
}

export const END_INSTALL = marking('taken');

/**
 * Ends every process of a container from inside. It returns first, so that its success can be told from an image that
 * has no shell.
 */
export function endAll(graceMs: number): string {
  const ask = graceMs > 0 ? `kill -TERM -1; sleep ${Math.ceil(graceMs / 1000)};` : '';
  return `(sleep 0.2; ${ask} kill -KILL -1) > /dev/null 2>&1 &`;
}
