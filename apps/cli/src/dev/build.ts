import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { Failure } from '../failure';
import { readTextFile } from '../text-file';

/**
 * The script of package.json that runs before each start. It is not `build`, which in many projects is slow or builds
 * something else.
 */
export const BUILD_SCRIPT = 'berthage:predev';

const COMMAND_NOT_FOUND = 127;

/** Runs the project's build script, if it has one. Resolves with a failure if the script fails. */
export async function build(folder: string, signal: AbortSignal): Promise<Failure | undefined> {
  if (!hasBuildScript(folder)) return undefined;
  const child = spawn('/bin/sh', ['-c', `exec npm run --silent ${BUILD_SCRIPT}`], {
    cwd: folder,
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const stop = (): void => void child.kill();
  signal.addEventListener('abort', stop);
  const [code] = (await once(child, 'exit')) as [number | null];
  signal.removeEventListener('abort', stop);
  if (code === 0) return undefined;
  return new Failure(`the script ${BUILD_SCRIPT} failed${code === COMMAND_NOT_FOUND ? ', so run "npm install"' : ''}`);
}

function hasBuildScript(folder: string): boolean {
  try {
    const { scripts = {} } = JSON.parse(readTextFile(join(folder, 'package.json'))) as { scripts?: object };
    return BUILD_SCRIPT in scripts;
  } catch {
    // There may be no package.json, and Node itself reports one that is broken.
    return false;
  }
}
