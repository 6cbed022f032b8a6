import { type Advice, type AdviceOption, countOf, formatCost, type Setup, type SetupReport } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useApi } from '../api/hooks';
import { useProject } from '../project/context';
import { PreviewedForm } from '../sizes/previewed-form';
import { SetupPreview } from '../sizes/size-preview';
import { DialogButton } from '../ui/dialog';
import { Fixes, Notice } from '../ui/notice';
import { Facts } from '../ui/page';
import { Table } from '../ui/table';
import { Badge, SizeText } from '../ui/text';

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
        <strong>{headline}</strong>
        {useProject().can('resize') && changes && <Apply advice={advice} />}
      </div>
      <span className="row">
        {findings.map((finding) => (
          <Badge key={finding} of={finding} />
        ))}
      </span>
      <ul>
        {reasons.map((reason) => (
          <li key={reason}>{reason}</li>
        ))}
      </ul>
      <Facts
        of={{
          Now: <SetupText of={present} />,
          Advised: changes && advised && <SetupText of={advised} />,
          'A month': changes && cost && `${formatCost(cost.before)} → ${formatCost(cost.after)}`,
        }}
      />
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
  );
}

function Apply({ advice: { projectId, environment } }: { advice: Advice }): ReactNode {
  return (
    <DialogButton label="Apply" title={`Apply the advice to ${environment}`} look="primary">
      {(close) => (
        <PreviewedForm
          previewKey={['applyAdvice', projectId, environment]}
          send={(request) => client.send('applyAdvice', { projectId, environment, ...request })}
          submit="Apply"
          close={close}
          preview={(report) => <SetupPreview report={report} />}
          outcome={(report) => <Applied report={report} close={close} />}
        />
      )}
    </DialogButton>
  );
}

function Applied({ report, close }: { report: SetupReport; close: () => void }): ReactNode {
  const deploymentId = report.changes[0]?.deploymentId ?? '';
  const { data } = useApi('getDeployment', { deploymentId }, { everyMs: 500, enabled: deploymentId !== '' });
  if (deploymentId === '') return <Notice tone="good">The advice is applied.</Notice>;
  const { status = 'rolling_out', activatedAt, error, notes = [] } = data ?? {};
  return (
    <>
      {status === 'rolling_out' ? (
        <Notice tone="plain">Rolling out. You can close this page.</Notice>
      ) : activatedAt ? (
        <Notice tone="good">The new workers have taken over. {notes.join(' ')}</Notice>
      ) : (
        <Notice tone="bad">
          {error
            ? `The rollout failed, so the change was taken back. ${error.message}`
            : `The rollout was ${status} before it ended.`}
        </Notice>
      )}
      <Link href={`/deployments/${deploymentId}`} onClick={close}>
        See the rollout
      </Link>
    </>
  );
}
