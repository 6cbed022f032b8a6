import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { findBreaks } from './compare';
import type { SurfaceRecord } from './records';

const RELEASES = 'test/compatibility/releases.txt';

/** Against the file and every version of it since the first release, so that editing or deleting it hides nothing. */
export function breaksOf({ file, text, read }: SurfaceRecord): string[] {
  const git = (...args: string[]): string => {
    const { status, stdout } = spawnSync('git', args, { encoding: 'utf8', maxBuffer: 2 ** 28 });
    return status === 0 ? stdout : '';
  };
  const log = (...args: string[]): string[] =>
    git('log', '--format=%H', ...args)
      .split('\n')
      .filter(Boolean);
  const first = log('--', RELEASES).at(-1);
  const commits = first === undefined ? [] : [first, ...log(`${first}..`, '--', file)];
  const earlier = new Set([
    existsSync(file) ? readFileSync(file, 'utf8') : '',
    ...commits.map((commit) => git('show', `${commit}:./${file}`)),
  ]);
  const now = read(text);
  return [...new Set([...earlier].filter(Boolean).flatMap((old) => findBreaks(read(old), now)))];
}
