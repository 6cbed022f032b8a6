import { type Answer, ApiError, Client, type Request } from '@berthage/client';
import { endpointOf, type OperationName, type ProblemCode, type ResponseOf } from '@berthage/contracts';
import { QueryCache, QueryClient } from '@tanstack/react-query';

const POSTS_THAT_ONLY_READ = new Set<OperationName>(['readInvitation', 'estimateCapacity']);

/** It refuses to change anything, so that no change can go around `useChange`. */
class ReadingClient extends Client {
  override send<Name extends OperationName>(name: Name, request: Request<Name>): Promise<Answer<ResponseOf<Name>>> {
    const isPreview = (request.query as { dryRun?: boolean } | undefined)?.dryRun === true;
    if (endpointOf(name).method === 'GET' || isPreview || POSTS_THAT_ONLY_READ.has(name))
      return super.send(name, request);
    throw new Error(`${name} changes something, so it has to be sent by a Form or an ActionButton.`);
  }
}

export const client = new ReadingClient(location.origin);

export function hasCode(error: unknown, code: ProblemCode): boolean {
  return error instanceof ApiError && error.problem.code === code;
}

/** The server has said no, and would say so again. */
export function isRefusal(error: Error): boolean {
  return error instanceof ApiError && error.problem.status < 429;
}

/** A page that is opened again shows what it last read while it asks anew, so that must not be old. */
const KEPT_MS = 30_000;

export const queries: QueryClient = new QueryClient({
  // The client has already tried again where that can help, and the server may well be on this machine.
  defaultOptions: {
    queries: { retry: false, networkMode: 'always', refetchOnReconnect: true, gcTime: KEPT_MS },
  },
  queryCache: new QueryCache({
    // A session that has ended shows on whichever request comes first. Asking who we are then leads to the sign-in page.
    onError: (error, { queryKey }) => {
      if (hasCode(error, 'UNAUTHENTICATED') && queryKey[0] !== 'me')
        void queries.invalidateQueries({ queryKey: ['me'] });
    },
  }),
});
