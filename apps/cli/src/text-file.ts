import { readFileSync } from 'node:fs';
import { decodeTextFile } from '@berthage/contracts';
import { Failure } from './failure';

// `readText` imports the decoder from here on first use. Importing it from the contracts that way would load every schema.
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
