import { readFileSync } from 'node:fs';
import { decodeTextFile } from '@berthage/contracts';
import { Failure } from './failure';

/** Guesses at no encoding: a file of patterns or variables that is read wrongly does harm in silence. */
export function readTextFile(path: string): string {
  const text = decodeTextFile(readFileSync(path));
  if (text === undefined) throw new Failure(`${path} is not UTF-8 or UTF-16 text.`);
  return text;
}
