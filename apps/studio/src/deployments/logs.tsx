import { type ReactNode, useLayoutEffect, useRef } from 'react';
import { useApi } from '../api/hooks';
import { Empty, Loaded } from '../ui/loaded';

const SHOWN_LINES = 500;
const AT_THE_END_PX = 24;
// eslint-disable-next-line no-control-regex -- a terminal's colour codes begin with ESC
const COLOUR_CODE = /\x1b\[[\d;]*m/g;

/** The newest lines. It keeps to the end, unless the reader has scrolled away from there. */
export function Logs({ deploymentId }: { deploymentId: string }): ReactNode {
  const query = useApi('listDeploymentLogs', { deploymentId, query: { tail: true, limit: SHOWN_LINES } });
  const box = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [query.data]);
  return (
    <Loaded query={query}>
      {({ items }) =>
        items.length === 0 ? (
          <Empty>Its workers have printed nothing.</Empty>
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
            {items.map(({ at, workerId, stream, text }, line) => (
              <div key={line} className={stream}>
                <span className="muted">
                  {new Date(at).toTimeString().slice(0, 8)} {workerId.slice(-6)}{' '}
                </span>
                {text.replace(COLOUR_CODE, '')}
              </div>
            ))}
          </pre>
        )
      }
    </Loaded>
  );
}
