import type { Advice } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { Rollouts } from '../deployments/rollouts';
import { SetupPreview } from '../sizes/size-preview';
import { DialogButton } from '../ui/dialog';
import { Notice } from '../ui/notice';
import { PreviewedForm } from '../ui/previewed-form';

export function ApplyAdvice({ advice: { projectId, environment } }: { advice: Advice }): ReactNode {
  return (
    <DialogButton label="Apply" title={`Apply the advice to ${environment}`} look="primary">
      {(close) => (
        <PreviewedForm
          previewKey={['applyAdvice', projectId, environment]}
          send={(api, mode) => api.send('applyAdvice', { projectId, environment, ...mode })}
          submit="Apply"
          close={close}
          preview={(report) => <SetupPreview report={report} />}
          after={({ changes }) =>
            changes[0]?.deploymentId ? (
              <Rollouts changes={changes} ifFailed={() => 'The whole change was taken back.'} />
            ) : (
              <Notice tone="good">The advice is applied.</Notice>
            )
          }
        />
      )}
    </DialogButton>
  );
}
