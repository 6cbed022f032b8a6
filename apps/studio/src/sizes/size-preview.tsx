import {
  countOf,
  type EnvironmentChange,
  formatHeld,
  formatResources,
  setupDifferences,
  type SetupReport,
  type SizeChangeReport,
} from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Notice } from '../ui/notice';
import { Facts } from '../ui/page';

export function SetupPreview({ report }: { report: SetupReport }): ReactNode {
  const settings = setupDifferences(report.from, report.to).filter(([setting]) => setting !== 'Size');
  return <SizePreview report={report} more={settings.map(([setting, from, to]) => `${setting}: ${from} → ${to}`)} />;
}

export function SizePreview({
  report: { changes, quota, unsafeCalls, peaksAbove },
  more = [],
}: {
  report: SizeChangeReport;
  /** What changes together with the size. */
  more?: string[];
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
          {changes.map((change) => (
            <li key={change.environment}>
              {change.environment}: {describe(change)}
            </li>
          ))}
          {more.map((line) => (
            <li key={line}>{line}</li>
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
      {changes.map(
        ({ environment, cannotStart }) =>
          cannotStart && (
            <Notice key={environment} tone="warn">
              {cannotStart}
            </Notice>
          ),
      )}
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
              {formatHeld(peakMemoryMib)}.
            </p>
          ))}
        </Notice>
      )}
    </>
  );
}

function describe({ from, to, replacesWorkers }: EnvironmentChange): string {
  if (from.label !== to.label) return `${from.label} → ${to.label}`;
  if (!replacesWorkers) return `stays on ${to.label}`;
  return `${to.label} has been edited, from ${formatResources(from)} to ${formatResources(to)}`;
}
