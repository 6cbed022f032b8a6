import type { Advice, SetupReport } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Link } from 'wouter';
import { client } from '../api/client';
import { useApi } from '../api/hooks';
import { lastKnown } from '../api/reading';
import { PreviewedForm } from '../sizes/previewed-form';
import { SetupPreview } from '../sizes/size-preview';
import { DialogButton } from '../ui/dialog';
import { Notice } from '../ui/notice';

export function ApplyAdvice({ advice: { projectId, environment } }: { advice: Advice }): ReactNode {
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
  const data = lastKnown(useApi('getDeployment', { deploymentId }, { everyMs: 500, enabled: deploymentId !== '' }));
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
