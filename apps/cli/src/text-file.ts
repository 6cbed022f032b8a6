import { readFileSync } from 'node:fs';
import { decodeTextFile } from '@berthage/contracts';
import { Failure } from './failure';

// A command that seldom reads a file loads the decoder from here when it does, without the rest of the contracts.
export { decodeTextFile };

/**
 * Reads a text file without guessing its encoding. A file of patterns or variables that is read wrongly would do harm
 * unnoticed.
 */
export function readTextFile(path: string): string {
  const text = decodeTextFile(readFileSync(path));
  if (text === undefined) throw new Failure(`${path} is not UTF-8 or UTF-16 text.`);
  return text;
}
