import { countOf, formatMemory, formatResources, type SizeChangeReport } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Notice } from '../ui/notice';
import { Facts } from '../ui/page';

export function SizePreview({
  report: { changes, quota, unsafeCalls, peaksAbove },
}: {
  report: SizeChangeReport;
}): ReactNode {
  const replaces = changes.some(({ replacesWorkers }) => replacesWorkers);
  return (
    <>
      <Notice tone="plain">
        <p>
          <strong>
            {replaces
              ? 'Running workers will be replaced, one at a time. No run is lost.'
              : 'No running worker is replaced.'}
          </strong>
        </p>
        <ul>
          {changes.map(({ environment, from, to, replacesWorkers }) => (
            <li key={environment}>
              {environment}:{' '}
              {from.label === to.label && !replacesWorkers ? `stays on ${to.label}` : `${from.label} → ${to.label}`}
            </li>
          ))}
        </ul>
        <Facts
          of={{
            'Used now': formatResources(quota.before),
            'Used after': formatResources(quota.after),
            Quota: formatResources(quota.limit),
          }}
        />
      </Notice>
      {unsafeCalls.length + peaksAbove.length > 0 && (
        <Notice tone="warn">
          {unsafeCalls.map(({ environment, tool, count }) => (
            <p key={`${environment} ${tool}`}>
              {environment} has {countOf(count, 'call')} to {tool} in flight, which cannot safely be repeated. The old
              worker gets time to finish.
            </p>
          ))}
          {peaksAbove.map(({ environment, workflow, runs, peakMemoryMib }) => (
            <p key={`${environment} ${workflow}`}>
              {countOf(runs, 'recent run')} of {workflow} in {environment} would not fit: the highest peak was{' '}
              {formatMemory(peakMemoryMib)}.
            </p>
          ))}
        </Notice>
      )}
    </>
  );
}
