import { parseMigration } from '@berthage/platform';
import { expect, test } from 'vitest';
import { findLongLocks } from '../../tools/migrations/long-locks';
import { onlineSql } from '../../tools/migrations/online-sql';
import { databaseWith, FIRST, ownIndexes, SECOND } from './support';

/** Resolves with what the check says of each of `later`, in a database that is then left migrated. */
async function check(...later) {
  const database = await databaseWith();
  const migrations = [FIRST, ...later].map((text, at) => parseMigration(String(at), text));
  return { ...database, problems: await database.address.inSession((session) => findLongLocks(session, migrations)) };
}

test('the check refuses each change that blocks writes while it reads a table, and says what to write', async () => {
  const refused = [
    ['CREATE INDEX by_state ON items (state)', 'CREATE INDEX CONCURRENTLY'],
    ['ALTER TABLE items ADD CHECK (id > 0)', 'NOT VALID'],
    [
      'ALTER TABLE items ADD CONSTRAINT a CHECK (id > 0) NOT VALID; ALTER TABLE items VALIDATE CONSTRAINT a',
      'later step',
    ],
    ['ALTER TABLE notes ADD item int; ALTER TABLE notes ADD FOREIGN KEY (item) REFERENCES items', 'NOT VALID'],
    ['ALTER TABLE notes ADD UNIQUE (item)', 'USING INDEX'],
    ['ALTER TABLE notes ALTER item SET NOT NULL', 'IS NOT NULL'],
    ['ALTER TABLE notes ALTER COLUMN item SET DATA TYPE bigint', 'add a new column'],
    ['ALTER TABLE items ADD COLUMN luck float DEFAULT random()', 'constant default'],
    ['UPDATE items SET luck = 1', '--> batches'],
    ['DO $$ BEGIN DELETE FROM notes; END $$', '--> batches'],
    ['--> batches\nUPDATE notes SET text = $1', 'needs a LIMIT'],
    ['--> batches\nSELECT count(*) FROM (SELECT FROM items WHERE id > $1 LIMIT 10) batch', 'never ends'],
  ];
  const { problems } = await check(...refused.map(([text]) => text));
  expect(problems).toEqual(
    refused.map(([, advice], at) => expect.stringMatching(`^Step 1 of the migration ${at + 1} [^]*${advice}`)),
  );
});

test('the check accepts the safe forms, and anything on a new table', async () => {
  const { problems } = await check(
    SECOND,
    `CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN UPDATE notes SET text = ''; RETURN NEW; END $$;
     CREATE TRIGGER kept BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION keep()`,
    'CREATE TABLE tags (item int REFERENCES items, n int); CREATE INDEX ON tags (item); UPDATE tags SET n = 1',
    `ALTER TABLE notes ADD CONSTRAINT has_text CHECK (text IS NOT NULL) NOT VALID;
--> step
     ALTER TABLE notes VALIDATE CONSTRAINT has_text;
--> step
     ALTER TABLE notes ALTER text SET NOT NULL`,
  );
  expect(problems).toEqual([]);
});

test('what Prisma writes is turned into steps that pass the check and make the same schema', async () => {
  const before = `ALTER TABLE notes ADD item int, ADD CONSTRAINT notes_item_fkey FOREIGN KEY (item) REFERENCES items NOT VALID;
--> step
    CREATE INDEX CONCURRENTLY unused ON notes (item)`;
  const fromPrisma = `-- AlterEnum
ALTER TYPE "state" ADD VALUE 'seen';

-- DropForeignKey
ALTER TABLE "notes" DROP CONSTRAINT "notes_item_fkey";

-- DropIndex
DROP INDEX "notes_by_text";

-- DropIndex
DROP INDEX "unused";

-- CreateTable
CREATE TABLE "tags" (
    "state" "state" NOT NULL DEFAULT 'seen'
);

-- CreateIndex
CREATE INDEX "tags_state_idx" ON "tags"("state");

-- CreateIndex
CREATE UNIQUE INDEX "notes_by_text" ON "notes"("text", "item");

-- CreateIndex
CREATE INDEX "items_seen" ON "items"("id") WHERE (state = 'seen'::state);

-- AddForeignKey
ALTER TABLE "notes" ADD CONSTRAINT "notes_item_fkey" FOREIGN KEY ("item") REFERENCES "items"("id") ON DELETE CASCADE ON UPDATE CASCADE;
`;
  const online = await check(before, onlineSql(fromPrisma));
  const plain = await check(before, fromPrisma.replace('-- DropForeignKey', '--> step'));
  expect(online.problems).toEqual([]);
  expect(plain.problems).toHaveLength(1);

  const schemaOf = ({ query }) =>
    query(`SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' UNION ALL
      SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE connamespace = 'public'::regnamespace ORDER BY 1`);
  expect(await schemaOf(online)).toEqual(await schemaOf(plain));
  expect((await ownIndexes(online.query)).map(({ name }) => name)).toEqual(['items_seen', 'notes_by_text']);
});

test.each([
  ['SELECT 1;\n--> stpe\nSELECT 2', 'has the line "--> stpe"'],
  ['SELECT 1; CREATE INDEX CONCURRENTLY a ON items (id)', 'a "--> step" of its own'],
  ['CREATE INDEX CONCURRENTLY a ON items (id); SELECT 1', 'a "--> step" of its own'],
  ['CREATE INDEX CONCURRENTLY ON items (id)', 'one named index'],
  ['BEGIN;\nSELECT 1;\nCOMMIT;', 'has a COMMIT'],
  ['-- To do', 'has no statement'],
])('a migration whose progress could not be recorded is refused: %j', (text, message) => {
  expect(() => parseMigration('1_test', text)).toThrow(message);
});
