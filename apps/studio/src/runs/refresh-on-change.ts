import { useEffect, useRef } from 'react';

/** For a reading that stops asking when something ends: its last answer may be from just before that. */
export function useRefreshOnChange(status: string, refresh: () => void): void {
  const seen = useRef(status);
  useEffect(() => {
    if (seen.current !== status) refresh();
    seen.current = status;
  }, [status, refresh]);
}
