import { NODE_SDK_FOLDER, PYTHON_SDK_PATH, startOf } from '@berthage/contracts';
import { KEEP_HOME, RESTORE_HOME } from './install-steps/home';
import { OFFER_PACKAGE_MANAGERS } from './install-steps/package-managers';
import { RELOCATE_PYTHON, USE_PYTHON_ENVIRONMENT } from './install-steps/python';
import type { InstallSpec } from './runtime';

/** Both are in the home folder. */
export const INSTALL_FOLDER = 'app';
export const INSTALL_RESULT = 'installed.tgz';

export const INSTALL_VARIABLES = {
  npm_config_update_notifier: 'false',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  PIP_DISABLE_PIP_VERSION_CHECK: '1',
  PIP_BREAK_SYSTEM_PACKAGES: '1',
  // Otherwise these name the environment after the folder's path, and would not find it once the folder has moved.
  POETRY_VIRTUALENVS_IN_PROJECT: 'true',
  PIPENV_VENV_IN_PROJECT: '1',
};

/** The variables that tell `INSTALL_SCRIPT` what to do. */
export function installScriptInputs(spec: InstallSpec): Record<string, string> {
  const start = startOf(spec.workerCommand);
  return {
    BERTHAGE_INSTALL: spec.command,
    BERTHAGE_INSTALL_SECRETS: Object.keys(spec.secrets ?? {}).join(' '),
    BERTHAGE_MAX_KIB: String(Math.floor(spec.maxResultBytes / 1024)),
    BERTHAGE_MAX_FILES: String(spec.maxResultFiles),
    BERTHAGE_START_FOLDER: start?.folder ?? '',
    BERTHAGE_START_PROGRAM: start?.program ?? '',
    BERTHAGE_START_FILES: start?.files.join('\n') ?? '',
  };
}

/** Runs in a worker's code folder before its command. It starts no program unless the install left files in its home folder. */
export const USE_INSTALLED = `${RESTORE_HOME}${USE_PYTHON_ENVIRONMENT}`;

/** Looks for what the worker's command starts, as a worker would. Node adds `.js` to a name that it does not find. */
const CHECK_START = `
  (
    ${USE_PYTHON_ENVIRONMENT}
    PATH=$PWD/\${BERTHAGE_START_FOLDER}node_modules/.bin:$PATH
    if [ -n "$BERTHAGE_START_PROGRAM" ] && ! command -v "$BERTHAGE_START_PROGRAM" > /dev/null; then
      echo "berthage: command: $BERTHAGE_START_PROGRAM: not found"
      exit 127
    fi
    printf '%s\\n' "$BERTHAGE_START_FILES" | while IFS= read -r file; do
      if [ -n "$file" ] && [ ! -e "$file" ] && [ ! -e "$file.js" ]; then
        echo "berthage: command: $file: no such file"
        exit 1
      fi
    done
  )`;

/**
 * Starts in the artifact's folder, and runs `$BERTHAGE_INSTALL` in a copy. All of it runs as the tenant, packing too,
 * so that the server never walks a tree that tenant code can change.
 *
 * npm removes a package that it did not install, so the shipped SDK waits one folder up, where Node and tsc still find
 * it, and is put back afterwards. The shipped Python SDK makes way for one that the install brought.
 */
export const INSTALL_SCRIPT = `
  set -e
  exec 2>&1
  app=$HOME/${INSTALL_FOLDER}
  export TMPDIR="$HOME/.tmp"
  mkdir -p "$TMPDIR"
  cp -R . "$app"
  cd "$app"
  sdk=${NODE_SDK_FOLDER}
  if [ -d $sdk ]; then mkdir -p "$(dirname ../$sdk)"; cp -R $sdk ../$sdk; fi
  ${OFFER_PACKAGE_MANAGERS}
  PATH=$PATH:$managers /bin/sh -c "$BERTHAGE_INSTALL"
  if [ -d ../$sdk ] && [ ! -e $sdk ]; then mkdir -p "$(dirname $sdk)"; mv ../$sdk $sdk; fi
  if [ -n "$(find . -path '*/site-packages/berthage/__init__.py')" ]; then rm -rf ${PYTHON_SDK_PATH}; fi
  ${KEEP_HOME}
  ${RELOCATE_PYTHON}
  ${CHECK_START}
  COPYFILE_DISABLE=1 tar -czf ../${INSTALL_RESULT} .`;
