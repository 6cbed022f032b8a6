import type { ReactNode } from 'react';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { Notice } from '../ui/notice';

/** What is wrong with the installation as a whole. It shows on every page, since an operator may seldom open their own. */
export function OperatorWarnings(): ReactNode {
  const warnings = lastKnown(useApi('listWarnings', {}, { everyMs: 60_000 }));
  return warnings?.items.map(({ code, detail, fix }) => (
    <Notice key={code} tone="warn">
      <p>{detail}</p>
      <p>{fix}</p>
    </Notice>
  ));
}
