import { type Advice, type AdviceOption, countOf, formatCost, type Setup } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useProject } from '../project/context';
import { Fixes } from '../ui/notice';
import { Facts } from '../ui/page';
import { Table } from '../ui/table';
import { Badge, SizeText } from '../ui/text';
import { ApplyAdvice } from './apply-advice';

const OPTIONS: Record<AdviceOption['kind'], string> = {
  one_size: 'One large size',
  small_with_ceiling: 'A small size, and a ceiling',
};

function SetupText({ of: { size, escalation, concurrency, minReplicas, maxReplicas } }: { of: Setup }): ReactNode {
  return (
    <>
      <SizeText of={size} />
      {escalation && `, growing up to ${escalation.maxSize}`} ·{' '}
      {minReplicas === maxReplicas ? '' : `${minReplicas} to `}
      {countOf(maxReplicas, 'worker')}, up to {countOf(concurrency, 'run')} each
    </>
  );
}

export function AdviceCard({ advice }: { advice: Advice }): ReactNode {
  const { headline, findings, reasons, present, advised, options, fixes, monthlyCostMicros: cost } = advice;
  const changes = fixes.length > 0;
  return (
    <div className="card stack">
      <div className="row apart">
        <strong className="headline">{headline}</strong>
        {useProject().can('resize') && changes && <ApplyAdvice advice={advice} />}
      </div>
      <span className="row">
        {findings.map((finding) => (
          <Badge key={finding} of={finding} />
        ))}
      </span>
      <Facts
        of={{
          Now: <SetupText of={present} />,
          Advised: changes && advised && <SetupText of={advised} />,
          'A month': changes && cost && `${formatCost(cost.before)} → ${formatCost(cost.after)}`,
        }}
      />
      <details>
        <summary>{changes ? 'Reasons and commands' : 'Reasons'}</summary>
        <div className="stack">
          <ul>
            {reasons.map((reason) => (
              <li key={reason}>{reason}</li>
            ))}
          </ul>
          {options.length > 1 && (
            <Table
              label="What was weighed"
              items={options}
              keyOf={({ kind }) => kind}
              empty={null}
              columns={[
                { title: 'Option', cell: ({ kind }) => OPTIONS[kind] },
                { title: 'Setup', kind: 'wide extra', cell: ({ setup }) => <SetupText of={setup} /> },
                { title: 'GB-hours', cell: ({ memoryGibHours }) => memoryGibHours },
              ]}
            />
          )}
          <Fixes fixes={fixes} />
        </div>
      </details>
    </div>
  );
}
