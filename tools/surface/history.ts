import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { findBreaks } from './compare';
import type { SurfaceRecord } from './records';

/** Against the file and every version of it that was ever committed, so that editing or deleting it hides nothing. */
export function breaksOf({ file, text, read }: SurfaceRecord): string[] {
  const git = (...args: string[]): string => {
    const { status, stdout } = spawnSync('git', args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
    return status === 0 ? stdout : '';
  };
  const commits = git('log', '--format=%H', '--', file).split('\n').filter(Boolean);
  const earlier = new Set([
    existsSync(file) ? readFileSync(file, 'utf8') : '',
    ...commits.map((commit) => git('show', `${commit}:./${file}`)),
  ]);
  const now = read(text);
  return [...new Set([...earlier].filter(Boolean).flatMap((old) => findBreaks(read(old), now)))];
}
