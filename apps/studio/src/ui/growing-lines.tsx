import { type ReactNode, useLayoutEffect, useRef } from 'react';

const AT_THE_END_PX = 24;

/** Text that is added to. It keeps to the end, unless the reader has scrolled away from there. */
export function GrowingLines({ label, children }: { label: string; children: ReactNode }): ReactNode {
  const box = useRef<HTMLPreElement>(null);
  const follows = useRef(true);
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  return (
    <pre
      ref={box}
      className="lines"
      role="group"
      aria-label={label}
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) =>
        (follows.current = scrollHeight - scrollTop - clientHeight < AT_THE_END_PX)
      }
    >
      {children}
    </pre>
  );
}
