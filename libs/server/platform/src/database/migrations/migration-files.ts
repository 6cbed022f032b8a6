import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The unit in which a migration is applied and its progress is recorded. */
export type MigrationStep =
  /** Any statements, in one transaction. */
  | { kind: 'transaction'; sql: string }
  /** One query that takes the key at which its last batch ended and returns the next, in a transaction for each batch. */
  | { kind: 'batches'; sql: string }
  /** CREATE or DROP INDEX CONCURRENTLY, which PostgreSQL runs only outside a transaction. `index` is spelt as in the SQL. */
  | { kind: 'create_index' | 'drop_index'; sql: string; index: string };

export interface Migration {
  name: string;
  checksum: string;
  steps: MigrationStep[];
}

const MARKER = /^-->[ \t]*(.*?)[ \t]*$/m;
const COMMENT_LINE = /^\s*--.*$/gm;
const CONCURRENT_STATEMENT =
  /^(CREATE|DROP)\s+(?:UNIQUE\s+)?INDEX\s+CONCURRENTLY\s+(?:IF\s+(?:NOT\s+)?EXISTS\s+)?(?!ON\s)("[^"]+"|\w+)(?:\s+ON\s[^;]+)?;?$/i;

export function readMigrations(folder: string): Migration[] {
  const names = readdirSync(folder).filter((name) => /^\d/.test(name));
  return names.sort().map((name) => parseMigration(name, readFileSync(join(folder, name, 'migration.sql'), 'utf8')));
}

/** A line `--> step` or `--> batches` begins a step. A file with neither is a single step. */
export function parseMigration(name: string, text: string): Migration {
  const sql = text.replaceAll('\r\n', '\n');
  // Splitting keeps what the pattern captures, so markers and the SQL below them alternate.
  const parts = ['step', ...sql.split(MARKER)];
  const steps = [];
  for (let at = 0; at < parts.length; at += 2) steps.push(...parseStep(name, parts[at] ?? '', parts[at + 1] ?? ''));
  if (steps.length === 0) throw new Error(`The migration ${name} has no statement.`);
  return { name, checksum: createHash('sha256').update(sql).digest('hex'), steps };
}

function parseStep(name: string, marker: string, sql: string): MigrationStep[] {
  const refusal = (why: string): Error => new Error(`The migration ${name} ${why}`);
  if (marker !== 'step' && marker !== 'batches')
    throw refusal(`has the line "--> ${marker}". Write "--> step" or "--> batches".`);
  const statements = sql.replace(COMMENT_LINE, '').trim();
  if (statements === '') return [];
  if (/^\s*COMMIT\s*;/im.test(statements))
    throw refusal('has a COMMIT, which would leave its progress unrecorded. Write "--> step" in its place.');
  if (marker === 'batches') return [{ kind: 'batches', sql }];
  if (!/INDEX\s+CONCURRENTLY\b/i.test(statements)) return [{ kind: 'transaction', sql }];

  const [, verb, index] = CONCURRENT_STATEMENT.exec(statements) ?? [];
  if (verb === undefined || index === undefined)
    throw refusal('must give CREATE or DROP INDEX CONCURRENTLY one named index, and a "--> step" of its own.');
  return [{ kind: verb.toUpperCase() === 'CREATE' ? 'create_index' : 'drop_index', sql, index }];
}
