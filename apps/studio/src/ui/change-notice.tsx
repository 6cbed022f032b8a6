import { ApiError } from '@berthage/client';
import { describeFieldErrors, detailFor } from '@berthage/contracts';
import type { ReactNode } from 'react';
import type { ChangeState } from '../api/use-change';
import { ErrorNotice, Fixes, Notice } from './notice';

interface Props {
  state: ChangeState<unknown>;
  /** What the form calls a field of the API. */
  labelOf?: (field: string) => string | undefined;
}

/** Says why a change was refused, or that nobody knows yet whether it was made. */
export function ChangeNotice({ state, labelOf = () => undefined }: Props): ReactNode {
  if (state.status === 'uncertain') {
    return (
      <ErrorNotice error={state.error}>
        <p>It may have taken effect all the same. Trying again finds out, and does not do it twice.</p>
      </ErrorNotice>
    );
  }
  if (state.status !== 'refused') return null;
  if (!(state.error instanceof ApiError)) return <ErrorNotice error={state.error} />;
  return (
    <Notice tone="bad">
      <p>{wordsFor(state.error, labelOf)}</p>
      <Fixes fixes={state.error.problem.fixes ?? []} />
    </Notice>
  );
}

function wordsFor({ problem }: ApiError, labelOf: NonNullable<Props['labelOf']>): string {
  if (problem.code === 'DRY_RUN_STALE')
    return 'Something changed in the meantime, so nothing was applied. Look at the new preview above.';
  if (problem.code !== 'PRECONDITION_FAILED') return detailFor(problem, labelOf);

  // The server gives the values in its own units, so only the fields are named. The page shows what they are now.
  const { detail, errors = [] } = problem;
  const labels = errors.flatMap(({ field }) => labelOf(field) ?? []).join(', ');
  const cause = detail.replace(` (${describeFieldErrors(errors)})`, labels && ` (${labels})`);
  return `${cause} Close this dialog to see how it is now.`;
}
