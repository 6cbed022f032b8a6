// Prisma writes one statement after another, for a database that nobody is using. This turns them into steps that can
// run while servers are at work.

const CREATE_INDEX = /^CREATE (?:UNIQUE )?INDEX "(\w+)" ON "(\w+)"/;
const DROP_INDEX = /^DROP INDEX "(\w+)"/;
const ADD_FOREIGN_KEY = /^ALTER TABLE "(\w+)" ADD CONSTRAINT "(\w+)" FOREIGN KEY/;
const DROP_CONSTRAINT = /^ALTER TABLE "\w+" DROP CONSTRAINT "(\w+)"$/;
const CREATE_TABLE = /^CREATE TABLE "(\w+)"/;
/** PostgreSQL cuts a name off after this many bytes. */
const LONGEST_NAME = 63;

export function onlineSql(prismaSql: string): string {
  const statements = prismaSql
    .replace(/^--.*$/gm, '')
    .split(/;$/m)
    .map((statement) => statement.trim())
    .filter((statement) => !['', 'BEGIN', 'COMMIT'].includes(statement));
  const namesIn = (pattern: RegExp, group = 1): string[] =>
    statements.flatMap((statement) => pattern.exec(statement)?.[group] ?? []);
  const [newTables, createdIndexes, droppedIndexes] = [
    namesIn(CREATE_TABLE),
    namesIn(CREATE_INDEX),
    namesIn(DROP_INDEX),
  ];
  const [addedKeys, droppedKeys] = [namesIn(ADD_FOREIGN_KEY, 2), namesIn(DROP_CONSTRAINT)];

  function stepsFor(statement: string): string[] {
    const [, index, indexedTable = ''] = CREATE_INDEX.exec(statement) ?? [];
    if (index !== undefined && !newTables.includes(indexedTable)) {
      const create = statement.replace('INDEX', 'INDEX CONCURRENTLY');
      if (!droppedIndexes.includes(index)) return [create];
      // Queries keep the old index until the one that replaces it is ready.
      const draft = `${index.slice(0, LONGEST_NAME - '_new'.length)}_new`;
      const rename = `ALTER INDEX "${draft}" RENAME TO "${index}"`;
      return [create.replace(`"${index}"`, `"${draft}"`), dropIndex(index), rename];
    }
    const [, table, key] = ADD_FOREIGN_KEY.exec(statement) ?? [];
    if (table !== undefined && key !== undefined) {
      // A key that changes is swapped in one statement, so that no row is written without it.
      const add = droppedKeys.includes(key) ? statement.replace('ADD', `DROP CONSTRAINT "${key}", ADD`) : statement;
      return [`${add} NOT VALID`, `ALTER TABLE "${table}" VALIDATE CONSTRAINT "${key}"`];
    }
    const isSwappedKey = addedKeys.includes(DROP_CONSTRAINT.exec(statement)?.[1] ?? '');
    return isSwappedKey || DROP_INDEX.test(statement) ? [] : [statement];
  }

  // An index goes last, since one of another name may be taking over its queries.
  const drops = droppedIndexes.filter((index) => !createdIndexes.includes(index)).map(dropIndex);
  // A step for each statement locks as few tables at once as can be, and commits an enum's value before its first use.
  return [...statements.flatMap(stepsFor), ...drops].map((step) => `${step};\n`).join('\n--> step\n');
}

function dropIndex(name: string): string {
  return `DROP INDEX CONCURRENTLY IF EXISTS "${name}"`;
}
