import { createContext, type ReactNode, use } from 'react';
import { isRefusal } from '../api/client';
import type { Reading } from '../api/reading';
import { ErrorNotice } from './notice';
import { When } from './text';

/** The failure that an enclosing `Loaded` has reported, so that an outage is not told again by everything inside it. */
const Reported = createContext<string | undefined>(undefined);

interface Props<Data> {
  query: Reading<Data>;
  /** For a value within a line or a card, where a placeholder of full height would not fit. */
  isInline?: boolean;
  children: (data: Data) => ReactNode;
}

/** Draws a reading: a placeholder while it loads, the reason if it failed, and otherwise the data, with a warning if it is stale. */
export function Loaded<Data>({ query, isInline, children }: Props<Data>): ReactNode {
  const reported = use(Reported);
  if (query.state === 'loading') return <Loading isInline={isInline} />;
  if (query.state === 'failed') {
    const { error, refresh } = query;
    if (isInline) {
      return (
        <span className="unknown" role="alert">
          Not known. {error.message}
        </span>
      );
    }
    return <ErrorNotice error={error}>{!isRefusal(error) && <TryAgain onClick={refresh} />}</ErrorNotice>;
  }
  const stale = query.state === 'stale' ? query : undefined;
  return (
    <Reported value={stale?.error.message ?? reported}>
      {stale && stale.error.message !== reported && (
        <span className="stale" role="status">
          Out of date: last read <When at={new Date(stale.readAt).toISOString()} />. {stale.error.message}{' '}
          {!isInline && <TryAgain onClick={query.refresh} />}
        </span>
      )}
      {children(query.data)}
    </Reported>
  );
}

/** Says when a reading has failed or is stale, and otherwise nothing. It goes beside a menu or a button that the reading fills. */
export function Trouble({ with: query }: { with: Reading<unknown> }): ReactNode {
  return (
    query.state !== 'loading' && (
      <Loaded query={query} isInline>
        {() => null}
      </Loaded>
    )
  );
}

function TryAgain({ onClick }: { onClick: () => void }): ReactNode {
  return (
    <button type="button" className="again" onClick={onClick}>
      Try again
    </button>
  );
}

export function Loading({ isInline }: { isInline?: boolean }): ReactNode {
  return (
    <span className={isInline ? 'loading inline' : 'loading'} role="status">
      <span className="unseen">Loading</span>
    </span>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <div className="empty">{children}</div>;
}
