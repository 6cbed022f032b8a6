import { NODE_SDK_FOLDER, PYTHON_SDK_PATH } from '@berthage/contracts';

/** Both are in the home folder. */
export const INSTALL_FOLDER = 'app';
export const INSTALL_RESULT = 'installed.tgz';

export const INSTALL_VARIABLES = {
  npm_config_update_notifier: 'false',
  npm_config_audit: 'false',
  npm_config_fund: 'false',
  PIP_DISABLE_PIP_VERSION_CHECK: '1',
  PIP_BREAK_SYSTEM_PACKAGES: '1',
};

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
  cp -R . "$HOME/${INSTALL_FOLDER}"
  cd "$HOME/${INSTALL_FOLDER}"
  sdk=${NODE_SDK_FOLDER}
  if [ -d $sdk ]; then mkdir -p "$(dirname ../$sdk)"; cp -R $sdk ../$sdk; fi
  /bin/sh -c "$BERTHAGE_INSTALL"
  if [ -d ../$sdk ] && [ ! -e $sdk ]; then mkdir -p "$(dirname $sdk)"; mv ../$sdk $sdk; fi
  if [ -n "$(find . -path '*/site-packages/berthage/__init__.py')" ]; then rm -rf ${PYTHON_SDK_PATH}; fi
  COPYFILE_DISABLE=1 tar -czf ../${INSTALL_RESULT} .`;
