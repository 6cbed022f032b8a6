import { ApiError } from '@berthage/client';
import type { UseQueryResult } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import { ErrorNotice } from './notice';

/** What was loaded stays in sight when a later look fails, unless the server now says that it is not ours to see. */
export function Loaded<Data>({
  query: { data, error },
  children,
}: {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}): ReactNode {
  const isRefused = error instanceof ApiError && error.problem.status < 429;
  if (error && (data === undefined || isRefused)) return <ErrorNotice error={error} />;
  if (data === undefined) return <Loading />;
  return (
    <>
      {error && (
        <p className="stale" role="status">
          This may be out of date. {error.message}
        </p>
      )}
      {children(data)}
    </>
  );
}

export function Loading(): ReactNode {
  return (
    <div className="loading" role="status">
      <span className="unseen">Loading</span>
    </div>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <div className="empty">{children}</div>;
}
