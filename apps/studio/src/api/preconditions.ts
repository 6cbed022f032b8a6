/** The query with which a change is refused unless these fields are still as the user saw them. Null means that there was nothing. */
export function expecting(seen: object | null): { expect: string } {
  return { expect: JSON.stringify(seen) };
}

/**
 * The query and body of an edit: only the fields that the user changed, each on condition that nobody else has changed it.
 * Undefined if there are none.
 */
export function editOf<Fields extends object>(
  seen: { [Field in keyof Fields]?: unknown },
  wanted: Fields,
): { query: { expect: string }; body: Partial<Fields> } | undefined {
  const changed = (Object.keys(wanted) as (keyof Fields)[]).filter(
    (field) => wanted[field] !== undefined && JSON.stringify(wanted[field]) !== JSON.stringify(seen[field]),
  );
  if (changed.length === 0) return undefined;
  const changedIn = (all: typeof seen): object => Object.fromEntries(changed.map((field) => [field, all[field]]));
  return { query: expecting(changedIn(seen)), body: changedIn(wanted) };
}
