import pg from 'pg';
import { checkOwnership } from './check-ownership';
import { checkPlacement } from './check-placement';
import { compareTypes } from './compare-types';
import { describeStatement } from './describe-statement';
import type { Fault } from './fault';
import { findPrismaCalls } from './find-prisma-calls';
import { findStatements } from './find-statements';
import { readModels } from './schema';
import type { Source } from './source';

/** Checks every query in the source. The session's database must have the migrations applied. */
export async function checkSql(source: Source, session: pg.ClientBase): Promise<Fault[]> {
  const models = readModels('prisma/schema');
  const prismaCalls = findPrismaCalls(source, models);
  const tableUses = prismaCalls.flatMap(({ uses }) => uses);
  const { statements, faults } = findStatements(source);

  for (const statement of statements) {
    const { file, line, name } = statement;
    const report = (message: string): number => faults.push({ file, line, message: `${name}: ${message}` });
    try {
      const description = await describeStatement(session, statement.sql);
      compareTypes(source.checker, statement, description).forEach(report);
      tableUses.push(...description.tables.map((use) => ({ file, line, query: name, ...use })));
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      report(`PostgreSQL refuses it: ${error.message}.${error.hint === undefined ? '' : ` ${error.hint}`}`);
    }
  }

  faults.push(...checkPlacement(source, prismaCalls), ...checkOwnership(source, models, tableUses));
  return faults.sort((a, b) => a.file.localeCompare(b.file) || a.line - b.line);
}
