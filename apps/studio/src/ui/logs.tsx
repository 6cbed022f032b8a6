import type { LogLine, LogPage } from '@berthage/contracts';
import type { UseQueryResult } from '@tanstack/react-query';
import { type ReactNode, useLayoutEffect, useRef } from 'react';
import { Empty, Loaded } from './loaded';

export const NEWEST_LINES = { tail: true, limit: 500 };
const AT_THE_END_PX = 24;
// eslint-disable-next-line no-control-regex -- a terminal's colour codes begin with ESC
const COLOUR_CODE = /\x1b\[[\d;]*m/g;

interface LogsProps {
  query: UseQueryResult<LogPage>;
  empty: string;
  /** What to show of the run or the step that wrote a line. */
  authorOf: (line: LogLine) => ReactNode;
}

/** The newest lines. It keeps to the end, unless the reader has scrolled away from there. */
export function Logs({ query, empty, authorOf }: LogsProps): ReactNode {
  const box = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [query.data]);
  return (
    <Loaded query={query}>
      {({ items }) =>
        items.length === 0 ? (
          <Empty>{empty}</Empty>
        ) : (
          <pre
            ref={box}
            className="lines"
            role="group"
            aria-label="Log lines"
            tabIndex={0}
            onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
              (follows.current = scrollHeight - scrollTop - clientHeight < AT_THE_END_PX)
            }
          >
            {items.map((line, place) => (
              <div key={place} className={line.stream}>
                <span className="muted">
                  {new Date(line.at).toTimeString().slice(0, 8)} {line.workerId.slice(-6)} {authorOf(line)}
                  {authorOf(line) && ' '}
                </span>
                {line.text.replace(COLOUR_CODE, '')}
              </div>
            ))}
          </pre>
        )
      }
    </Loaded>
  );
}
