// Checks the server's queries against a real database, and that each keeps to its module's tables.
// node tools/run.mjs tools/sql-check/main.ts [PATH…]   reports only on the files under these paths
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { migrate, startEmbeddedDatabase } from '@berthage/platform';
import { checkSql } from './check-sql';
import { Source } from './source';

const paths = process.argv.length > 2 ? process.argv.slice(2) : ['.'];
const scratch = mkdtempSync(join(tmpdir(), 'berthage-sql-check-'));
const database = await startEmbeddedDatabase(join(scratch, 'database'), pathToFileURL('dist/embedded-database.js'));
try {
  await migrate(database.address, 'prisma/migrations');
  const faults = await database.address.inSession((session) => checkSql(new Source('.'), session));
  const lines = faults
    .filter(({ file }) => paths.some((path) => resolve(file).startsWith(resolve(path))))
    .map(({ file, line, message }) => `${file}:${line}: ${message}`);
  for (const line of new Set(lines)) console.error(line);
  if (lines.length > 0) process.exitCode = 1;
  else console.log('The queries agree with the database, and keep to their modules.');
} finally {
  await database.stop();
  rmSync(scratch, { recursive: true, force: true });
}
