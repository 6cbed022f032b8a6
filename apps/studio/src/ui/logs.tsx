import type { LogLine, LogPage } from '@berthage/contracts';
import type { ReactNode } from 'react';
import type { Reading } from '../api/reading';
import { GrowingLines } from './growing-lines';
import { Empty, Loaded } from './loaded';

export const NEWEST_LINES = { tail: true, limit: 500 };
// eslint-disable-next-line no-control-regex -- a terminal's colour codes begin with ESC
const COLOUR_CODE = /\x1b\[[\d;]*m/g;

interface LogsProps {
  query: Reading<LogPage>;
  empty: string;
  /** What to show of the run or the step that wrote a line. */
  authorOf: (line: LogLine) => ReactNode;
}

/** The newest lines. */
export function Logs({ query, empty, authorOf }: LogsProps): ReactNode {
  return (
    <Loaded query={query}>
      {({ items }) =>
        items.length === 0 ? (
          <Empty>{empty}</Empty>
        ) : (
          <GrowingLines label="Log lines">
            {items.map((line, place) => (
              <div key={place} className={line.stream}>
                <span className="muted">
                  {new Date(line.at).toTimeString().slice(0, 8)} {line.workerId.slice(-6)} {authorOf(line)}
                  {authorOf(line) && ' '}
                </span>
                {line.text.replace(COLOUR_CODE, '')}
              </div>
            ))}
          </GrowingLines>
        )
      }
    </Loaded>
  );
}
