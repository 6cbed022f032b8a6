import type { ItemOf, Request } from '@berthage/client';
import type { OperationName, ResponseOf } from '@berthage/contracts';
import { useMutation, type UseMutationResult, useQuery, type UseQueryResult } from '@tanstack/react-query';
import { client, queries } from './client';

const LIVE_MS = 2000;

export interface Liveness {
  /** How often to ask again while the page is in sight. False for what does not change. */
  everyMs?: number | false;
  enabled?: boolean;
}

export function useApi<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  { everyMs = LIVE_MS, enabled }: Liveness = {},
): UseQueryResult<ResponseOf<Name>> {
  return useQuery({
    queryKey: [name, request],
    queryFn: () => client.call(name, request),
    refetchInterval: everyMs,
    enabled,
  });
}

/** A whole list, for those that have a small bound. */
export function useAll<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  { everyMs = LIVE_MS, enabled }: Liveness = {},
): UseQueryResult<ItemOf<Name>[]> {
  return useQuery({
    queryKey: [name, request, 'all'],
    queryFn: () => client.all(name, request),
    refetchInterval: everyMs,
    enabled,
  });
}

/** With the answer's own text, in which large numbers are intact. */
export function useWithText<Name extends OperationName>(
  name: Name,
  request: Request<Name>,
  isFinal: (body: ResponseOf<Name>) => boolean,
): UseQueryResult<{ body: ResponseOf<Name>; text: string }> {
  return useQuery({
    queryKey: [name, request, 'text'],
    queryFn: () => client.send(name, request),
    refetchInterval: ({ state }) => (state.data && isFinal(state.data.body) ? false : LIVE_MS / 2),
  });
}

/** A change. Whatever is on the page is read again afterwards. */
export function useAction<Result, Input = void>(
  act: (input: Input) => Promise<Result>,
): UseMutationResult<Result, Error, Input> {
  return useMutation({ mutationFn: act, onSettled: () => void queries.invalidateQueries() });
}
