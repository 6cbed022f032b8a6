import { type ReactNode, useLayoutEffect, useRef, useState } from 'react';

const AT_THE_END_PX = 24;

/**
 * Text that is added to, and whose oldest lines may be dropped. It keeps to the end. Once the reader scrolls away from there, it stays
 * as it is until they come back, so that nothing moves under them.
 */
export function GrowingLines({ label, children }: { label: string; children: ReactNode }): ReactNode {
  const box = useRef<HTMLPreElement>(null);
  const [paused, setPaused] = useState<{ lines: ReactNode }>();
  useLayoutEffect(() => {
    if (!paused) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  return (
    <>
      <pre
        ref={box}
        className="lines"
        role="group"
        aria-label={label}
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
          setPaused(
            scrollHeight - scrollTop - clientHeight < AT_THE_END_PX ? undefined : (paused ?? { lines: children }),
          )
        }
      >
        {paused ? paused.lines : children}
      </pre>
      {paused && (
        <div className="row apart">
          <small>New lines are held back while you read.</small>
          <button type="button" onClick={() => setPaused(undefined)}>
            Go to the newest
          </button>
        </div>
      )}
    </>
  );
}
