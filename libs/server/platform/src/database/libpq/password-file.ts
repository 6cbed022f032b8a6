import { readFile, stat } from 'node:fs/promises';
import type { ConnectionOptions, DatabaseHost } from './connection-options';

const FIELD = String.raw`((?:\\.|[^:\\])*)`;
/** `host:port:database:user:password`, where a backslash escapes the next character. */
const LINE = new RegExp(`^(?!#)${Array(5).fill(FIELD).join(':')}`);

const unescaped = (field: string): string => field.replace(/\\(.)/g, '$1');

/** Looks in `~/.pgpass`, or the file that the URL names. Like libpq, it passes over a file that others can read. */
export async function findPassword(
  { passwordFile, database, user }: ConnectionOptions,
  { name, port }: DatabaseHost,
): Promise<string | undefined> {
  if (passwordFile === undefined) return undefined;
  const stats = await stat(passwordFile).catch(() => undefined);
  if (!stats?.isFile() || (stats.mode & 0o077) !== 0) return undefined;
  const wanted = [name, String(port), database, user];
  for (const line of (await readFile(passwordFile, 'utf8')).split(/\r?\n/)) {
    const [, ...fields] = LINE.exec(line) ?? [];
    const password = fields.pop();
    if (password !== undefined && fields.every((field, at) => field === '*' || unescaped(field) === wanted[at]))
      return unescaped(password);
  }
  return undefined;
}
