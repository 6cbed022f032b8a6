import type { ItemOf, Request } from '@berthage/client';
import type { OperationName, ResponseOf } from '@berthage/contracts';
import { type QueryKey, useQuery } from '@tanstack/react-query';
import { useCallback, useState } from 'react';
import { client, isRefusal, queries } from './client';
import type { Reading } from './reading';

const LIVE_MS = 2000;
/** Data whose successor has taken this long counts as stale. */
const OVERDUE_MS = 5000;

export interface Liveness<Data> {
  /** How often to ask again while the page is in sight. False for what does not change. */
  everyMs?: number | false | ((data: Data) => number | false);
  /** While this is false nothing is asked, and the reading stays `loading`. */
  enabled?: boolean;
  /** For a dialog: it is read afresh when the component mounts, and then stays as the user saw it. */
  isSnapshot?: boolean;
}

/** Reads anything from the server. Components that use the same `key` share one request. */
export function useReading<Data>(
  key: QueryKey,
  read: () => Promise<Data>,
  { everyMs = LIVE_MS, enabled, isSnapshot }: Liveness<Data> = {},
): Reading<Data> {
  const query = useQuery<Data>({
    queryKey: key,
    queryFn: () => markingOverdue(key, read),
    enabled,
    refetchInterval: ({ state: { data, error } }) => {
      if (isSnapshot) return false;
      const ms = typeof everyMs !== 'function' ? everyMs : data === undefined ? LIVE_MS : everyMs(data);
      // Even what does not change is asked for until a passing failure has passed.
      return ms || (error !== null && !isRefusal(error) && OVERDUE_MS);
    },
    ...(isSnapshot && { staleTime: 'static', gcTime: 0 }),
  });
  const { data, error, refetch } = query;
  const refresh = useCallback(() => void refetch(), [refetch]);
  // A query without data forgets its error whenever it asks again. The page would flicker between the error and "loading".
  const [lastError, setLastError] = useState(error);
  if (error && error !== lastError) setLastError(error);

  if (data === undefined) {
    const failure = error ?? (query.isFetched ? lastError : null);
    return failure ? { state: 'failed', error: failure, refresh } : { state: 'loading', refresh };
  }
  if (error === null) return { state: 'fresh', data, refresh };
  // What was read stays in sight, unless the server now says that it is gone or not ours to see.
  if (isRefusal(error)) return { state: 'failed', error, refresh };
  return { state: 'stale', data, readAt: query.dataUpdatedAt, error, refresh };
}

/** A request that hangs fails only after minutes. It is left to go on, and its answer clears the error that is set here. */
async function markingOverdue<Data>(queryKey: QueryKey, read: () => Promise<Data>): Promise<Data> {
  const query = queries.getQueryCache().find({ queryKey });
  const updates = query?.state.dataUpdateCount;
  const timer = setTimeout(() => {
    if (query?.state.data === undefined || query.state.error || query.state.dataUpdateCount !== updates) return;
    query.setState({ error: new Error('The server is slow to answer.') });
  }, OVERDUE_MS);
  return read().finally(() => clearTimeout(timer));
}

export function useApi<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  liveness?: Liveness<ResponseOf<Name>>,
): Reading<ResponseOf<Name>> {
  return useReading([name, request], () => client.call(name, request), liveness);
}

/** A whole list, for those that have a small bound. */
export function useAll<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  liveness?: Liveness<ItemOf<Name>[]>,
): Reading<ItemOf<Name>[]> {
  return useReading([name, request, 'all'], () => client.all(name, request), liveness);
}

/** With the answer's own text, in which large numbers are intact. */
export function useWithText<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  isFinal: (body: ResponseOf<Name>) => boolean,
): Reading<{ body: ResponseOf<Name>; text: string }> {
  return useReading([name, request, 'text'], () => client.send(name, request), {
    everyMs: ({ body }) => !isFinal(body) && LIVE_MS / 2,
  });
}
