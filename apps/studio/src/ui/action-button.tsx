import type { ReactNode } from 'react';
import type { Intent } from '../api/intent';
import { useChange } from '../api/use-change';
import { ChangeNotice } from './change-notice';

interface Props<Result> {
  label: string;
  look?: 'primary' | 'quiet';
  send: (api: Intent) => Promise<Result>;
  onDone?: (result: Result) => void;
}

/** A button that acts at once, for what needs no question. */
export function ActionButton<Result>({ label, look, send, onDone }: Props<Result>): ReactNode {
  const { state, submit } = useChange({ onDone, isRepeatable: true });
  return (
    <>
      <button
        type="button"
        className={look}
        aria-busy={state.status === 'sending'}
        // The answer to the first click of a double click can come before the second.
        onClick={({ detail: clicks }) => clicks < 2 && submit(send)}
      >
        {label}
      </button>
      <ChangeNotice state={state} />
    </>
  );
}
