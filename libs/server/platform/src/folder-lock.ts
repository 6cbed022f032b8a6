import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { StartupError } from './settings';

/** Tells a process from a later one that was given the same pid. Undefined once it has exited. */
function birthOf(pid: number): string | undefined {
  try {
    if (process.platform !== 'linux')
      return execFileSync('ps', ['-o', 'lstart=', '-p', String(pid)], { encoding: 'utf8' }).trim();
    const fields = readFileSync(`/proc/${pid}/stat`, 'utf8')
      .replace(/^.*\) /s, '')
      .split(' ');
    return fields[0] === 'Z' ? undefined : fields[19];
  } catch {
    return undefined;
  }
}

/** The pid of the living process that has locked the folder. */
export function holderOfFolder(folder: string): string | undefined {
  const file = join(folder, 'lock');
  const [pid, birth] = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
  return birth !== undefined && birthOf(Number(pid)) === birth ? pid : undefined;
}

/** Keeps a second server out of a data folder. A lock whose holder has died is taken over. Returns the release. */
export function lockFolder(folder: string): () => void {
  const file = join(folder, 'lock');
  for (;;) {
    try {
      writeFileSync(file, `${process.pid}\n${birthOf(process.pid) ?? ''}`, { flag: 'wx' });
      return () => rmSync(file, { force: true });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
    }
    const pid = holderOfFolder(folder);
    if (pid !== undefined)
      throw new StartupError(`Another server (pid ${pid}) is using ${folder}. Stop it, or pass another --data-dir.`);
    rmSync(file, { force: true });
  }
}
