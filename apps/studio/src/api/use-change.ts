import { ApiError, UnreachableError } from '@berthage/client';
import { useRef, useState } from 'react';
import { queries } from './client';
import { Intent } from './intent';

export type ChangeState<Result> =
  | { status: 'idle' | 'sending' }
  | { status: 'done'; result: Result }
  /** A change that is `refused` has had no effect. One that is `uncertain` may have. */
  | { status: 'refused' | 'uncertain'; error: Error };

interface Options<Result> {
  onDone?: (result: Result) => void;
  onRefused?: (error: Error) => void;
  /** Whether it can be submitted again, as a new intent, once it is done. */
  isRepeatable?: boolean;
}

interface Change<Result> {
  state: ChangeState<Result>;
  /** Ignored while a request is under way. After an uncertain outcome, the earlier `act` is tried again in place of this one. */
  submit: (act: (api: Intent) => Promise<Result>) => void;
  /** Gives up an uncertain change, so that the next one is a new intent. */
  abandon: () => void;
}

let changesUnderWay = 0;

export function isChangeUnderWay(): boolean {
  return changesUnderWay > 0;
}

addEventListener('beforeunload', (event) => {
  if (isChangeUnderWay()) event.preventDefault();
});

/** The one way in which Studio changes anything. Whatever is on the page is read again afterwards. */
export function useChange<Result>({ onDone, onRefused, isRepeatable }: Options<Result> = {}): Change<Result> {
  const [state, setState] = useState<ChangeState<Result>>({ status: 'idle' });
  // A second press can come before React has drawn the first, so these are not state.
  const isLocked = useRef(false);
  const uncertain = useRef<() => Promise<Result>>(undefined);

  const submit = async (act: (api: Intent) => Promise<Result>): Promise<void> => {
    if (isLocked.current) return;
    isLocked.current = true;
    const earlier = uncertain.current;
    const intent = new Intent();
    const attempt = earlier ?? (() => act(intent));
    setState({ status: 'sending' });
    changesUnderWay++;
    let outcome: ChangeState<Result>;
    try {
      outcome = { status: 'done', result: await attempt() };
    } catch (error) {
      outcome = { status: leavesDoubt(error, earlier !== undefined) ? 'uncertain' : 'refused', error: error as Error };
    }
    changesUnderWay--;
    uncertain.current = outcome.status === 'uncertain' ? attempt : undefined;
    isLocked.current = outcome.status === 'done' && !isRepeatable;
    setState(outcome);
    void queries.invalidateQueries();
    if (outcome.status === 'done') onDone?.(outcome.result);
    if (outcome.status === 'refused') onRefused?.(outcome.error);
  };
  return { state, submit: (act) => void submit(act), abandon: () => (uncertain.current = undefined) };
}

/** The server gives these answers before it looks at the idempotency key, so they say nothing about an earlier try. */
const BEFORE_THE_KEY = new Set([401, 403, 404, 429]);

function leavesDoubt(error: unknown, wasInDoubt: boolean): boolean {
  if (error instanceof UnreachableError) return wasInDoubt || error.mayPass;
  if (!(error instanceof ApiError)) return false;
  return error.problem.status >= 500 || (wasInDoubt && BEFORE_THE_KEY.has(error.problem.status));
}
