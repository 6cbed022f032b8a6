import type { Page, PageQuery } from '@berthage/contracts';

/** Makes a page from up to `limit + 1` rows: the extra one only shows that there is more. */
export function toPage<Row, Item>(
  rows: readonly Row[],
  { limit }: PageQuery,
  cursorOf: (row: Row) => string,
  toItem: (row: Row) => Item,
): Page<Item> {
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { items: rows.slice(0, limit).map(toItem), nextCursor: last === undefined ? null : cursorOf(last) };
}

/** Pages a list that is small enough to hold whole. It is sorted by its cursors, so one holds even when its row has gone. */
export function pageOfList<Row, Item>(
  rows: readonly Row[],
  query: PageQuery,
  cursorOf: (row: Row) => string,
  toItem: (row: Row) => Item,
): Page<Item> {
  const rest = rows.filter((row) => cursorOf(row) > (query.cursor ?? ''));
  return toPage(
    rest.sort((a, b) => (cursorOf(a) < cursorOf(b) ? -1 : 1)),
    query,
    cursorOf,
    toItem,
  );
}

/** The arguments of a Prisma query for one page of rows, newest first. */
export function newestFirst<Where extends object>(
  { limit, cursor }: PageQuery,
  where: Where,
): { where: Where & { id?: { lt: string } }; orderBy: { id: 'desc' }; take: number } {
  return {
    where: cursor === undefined ? where : { ...where, id: { lt: cursor } },
    orderBy: { id: 'desc' },
    take: limit + 1,
  };
}
