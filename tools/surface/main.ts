// npm run surface   records additions to the API, the CLI and the SDKs, writes their references, and refuses any break
// npm run surface -- --check   fails instead of writing
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { buildProgram } from '../../apps/cli/src/program';
import { cliReference } from './cli-reference';
import { errorReference } from './error-reference';
import { breaksOf } from './history';
import { currentRecords } from './records';
import { routeReference } from './route-reference';

const HARMLESS = 'test/compatibility/harmless-changes.txt';

const read = (file: string): string => (existsSync(file) ? readFileSync(file, 'utf8') : '');

function fail(what: string, lines: readonly string[]): void {
  if (lines.length === 0) return;
  console.error(`${what}\n${lines.map((line) => `  ${line}`).join('\n')}\n`);
  process.exitCode = 1;
}

const records = currentRecords();
const harmless = read(HARMLESS).split('\n');
const breaks = records.flatMap(breaksOf).filter((line) => !harmless.includes(line));
fail(
  `These changes would break users. Keep the old beside the new; or, if one can harm nobody, see ${HARMLESS}.`,
  breaks,
);

const references = [
  { file: 'docs/reference/cli.md', text: cliReference(buildProgram('')) },
  { file: 'docs/reference/errors.md', text: errorReference() },
  { file: 'docs/reference/routes.md', text: routeReference() },
];
const stale = [...records, ...references].filter(({ file, text }) => breaks.length === 0 && read(file) !== text);
if (process.argv[2] === '--check') {
  fail(
    'Nothing breaks, but these are behind the code. "npm run surface" writes them.',
    stale.map(({ file }) => file),
  );
} else {
  for (const { file, text } of stale) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
    console.log(`Wrote ${file}`);
  }
}
