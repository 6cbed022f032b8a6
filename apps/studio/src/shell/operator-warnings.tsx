import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { Notice } from '../ui/notice';

/** What is wrong with the installation as a whole. It shows on every page, since an operator may seldom open their own. */
export function OperatorWarnings(): ReactNode {
  const query = useApi('listWarnings', {}, { everyMs: 60_000 });
  if (query.state === 'failed')
    return <Notice tone="bad">The installation’s warnings could not be read. {query.error.message}</Notice>;
  return lastKnown(query)?.items.map(({ code, detail, fix }) => (
    <Notice key={code} tone="warn">
      <p>{detail}</p>
      <p>{fix}</p>
    </Notice>
  ));
}
