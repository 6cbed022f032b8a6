import { navigate, useHistoryState, useSearch } from 'wouter/use-browser-location';

/** The parameter that says which page of a list is shown. */
export const CURSOR = 'cursor';

/** The router's own hook decodes the query twice, which would turn a tag such as "a%20b" into another. */
export function useAddressParameter(name: string): string | undefined {
  return new URLSearchParams(useSearch()).get(name) || undefined;
}

/** Goes to this page with some parameters changed, as a step that the Back button undoes. An empty value removes one. */
export function changeAddress(changes: Record<string, string>, state?: unknown): void {
  const params = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === '') params.delete(name);
    else params.set(name, value);
  }
  const search = params.toString();
  navigate(location.pathname + (search && `?${search}`), { state });
}

/**
 * The cursors of a list's pages so far. The address has the last, and the browser's history the earlier ones. So from a
 * link that was copied, "Previous" leads to the first page.
 */
export function useCursorsInAddress(): [string[], (cursors: string[]) => void] {
  const cursor = useAddressParameter(CURSOR);
  const earlier = useHistoryState<{ earlierCursors?: string[] } | null>()?.earlierCursors ?? [];
  return [
    cursor === undefined ? [] : [...earlier, cursor],
    (cursors) => changeAddress({ [CURSOR]: cursors.at(-1) ?? '' }, { earlierCursors: cursors.slice(0, -1) }),
  ];
}
