import { type Advice, countOf, type Environment, formatCost } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useProject } from '../project/context';
import { ownSizeOf, SizeDialog } from '../sizes/change-size';
import { DialogButton, FormButton } from '../ui/dialog';
import { Fixes } from '../ui/notice';
import { Facts } from '../ui/page';
import { Badge, SizeText } from '../ui/text';

type Scale = Pick<Advice, 'concurrency' | 'minReplicas' | 'maxReplicas'>;

const scaleText = ({ concurrency, minReplicas, maxReplicas }: Scale): string =>
  `${minReplicas === maxReplicas ? '' : `${minReplicas} to `}${countOf(maxReplicas, 'worker')}, ${countOf(concurrency, 'run')} each`;

export function AdviceCard({ advice, environment }: { advice: Advice; environment: Environment }): ReactNode {
  const { findings, reasons, present, size, fixes, monthlyCostMicros: cost } = advice;
  const changes = fixes.length > 0;
  return (
    <div className="card stack">
      <div className="row apart">
        <span className="row">
          {findings.map((finding) => (
            <Badge key={finding} of={finding} />
          ))}
        </span>
        {useProject().can('resize') && changes && <Apply advice={advice} environment={environment} />}
      </div>
      <ul>
        {reasons.map((reason) => (
          <li key={reason}>{reason}</li>
        ))}
      </ul>
      <Facts
        of={{
          Now: (
            <>
              <SizeText of={present.size} /> · {scaleText(present)}
            </>
          ),
          Advised: changes && size && (
            <>
              <SizeText of={size} /> · {scaleText(advice)}
            </>
          ),
          'A month': changes && cost && `${formatCost(cost.before)} → ${formatCost(cost.after)}`,
        }}
      />
      <Fixes fixes={fixes} />
    </div>
  );
}

function Apply({ advice, environment }: { advice: Advice; environment: Environment }): ReactNode {
  const { projectId, present, size, concurrency, minReplicas, maxReplicas } = advice;
  const update = (body: Partial<Scale>): Promise<Environment> =>
    client.call('updateEnvironment', { projectId, environment: environment.name, body });
  const scale = { concurrency, minReplicas, maxReplicas };
  const note = (
    <p>
      {environment.name} will have {scaleText(scale)}.
    </p>
  );
  const title = `Apply the advice to ${environment.name}`;
  if (size === null || size.name === present.size.name) {
    return (
      <FormButton label="Apply" title={title} look="primary" send={() => update(scale)}>
        {note}
      </FormButton>
    );
  }

  // Fewer runs per worker must come before a smaller worker, and more only after a larger one.
  const extra = {
    label: 'Apply',
    note,
    before: async () => concurrency < present.concurrency && update({ concurrency }),
    after: async () => (scaleText(scale) === scaleText(present) ? null : (await update(scale), note)),
  };
  return (
    <DialogButton label="Apply" title={title} look="primary">
      {(close) => (
        <SizeDialog
          environment={environment}
          current={ownSizeOf(environment)}
          suggest={() => size.name ?? undefined}
          extra={extra}
          close={close}
        />
      )}
    </DialogButton>
  );
}
