import {
  type CatalogueSize,
  type Environment,
  type EnvironmentChange,
  formatResources,
  type SizeChangeReport,
} from '@berthage/contracts';
import { type ReactNode, useState } from 'react';
import { client, hasCode } from '../api/client';
import { useAll, useReading } from '../api/hooks';
import { failureOf } from '../api/reading';
import { Rollouts } from '../deployments/rollouts';
import { useProject } from '../project/context';
import { DialogButton } from '../ui/dialog';
import { Group } from '../ui/form';
import { Loaded } from '../ui/loaded';
import { Notice } from '../ui/notice';
import { PreviewedForm, type PreviewedRequest } from '../ui/previewed-form';
import { SizePreview } from './size-preview';

export interface SizeDialogProps {
  /** Without one, the dialog sets the project's default. */
  environment?: Environment;
  /** The name of the size that is set now, or '' if none is. */
  current: string;
  close: () => void;
}

function ownSizeOf({ size, sizeSource }: Environment): string {
  return sizeSource === 'environment' ? (size?.name ?? 'pinned') : '';
}

export function ChangeSizeButton({ environment }: { environment: Environment }): ReactNode {
  if (!useProject().can('resize') || environment.hosting !== 'managed') return null;
  return (
    <DialogButton label="Change size" title={`Change the size of ${environment.name}`}>
      {(close) => <SizeDialog environment={environment} current={ownSizeOf(environment)} close={close} />}
    </DialogButton>
  );
}

export function SizeDialog(props: SizeDialogProps): ReactNode {
  return (
    <Loaded query={useAll('listSizes', {}, { everyMs: false })}>
      {(catalogue) => <Chooser {...props} catalogue={catalogue} />}
    </Loaded>
  );
}

/** With no environment it is the project's default. An empty size clears the setting. */
function sizeRequest(
  projectId: string,
  environment: string | undefined,
  size: string,
): PreviewedRequest<SizeChangeReport> {
  return (api, mode) => {
    const request = { projectId, ...mode };
    if (environment === undefined)
      return size ? api.send('setProjectSize', { ...request, body: { size } }) : api.send('clearProjectSize', request);
    return size
      ? api.send('setEnvironmentSize', { ...request, environment, body: { size } })
      : api.send('clearEnvironmentSize', { ...request, environment });
  };
}

function Chooser({
  environment,
  current,
  close,
  catalogue,
}: SizeDialogProps & { catalogue: CatalogueSize[] }): ReactNode {
  const { projectId } = useProject();
  const [chosen, setChosen] = useState(current);
  const unset = environment ? 'follow the project’s default' : 'each keeps what it runs at';
  return (
    <PreviewedForm
      previewKey={['size', projectId, environment?.name, chosen]}
      send={sizeRequest(projectId, environment?.name, chosen)}
      submit="Change size"
      close={close}
      preview={(report) => <SizePreview report={report} />}
      // Setting the same size again is how an edit of the catalogue is rolled out.
      isWorthSending={({ changes }) => chosen !== current || changes.some(({ replacesWorkers }) => replacesWorkers)}
      after={(report) => <Resized report={report} isDefault={environment === undefined} />}
    >
      <Group legend="Worker size">
        {[undefined, ...catalogue].map((size) => {
          const name = size?.name ?? '';
          return (
            <label key={name} className="option">
              <input
                type="radio"
                name="size"
                checked={name === chosen}
                autoFocus={name === chosen}
                onChange={() => setChosen(name)}
              />
              <span>{size?.label ?? 'Not set'}</span>
              <span className="muted">{size ? formatResources(size) : unset}</span>
              <span className="row">
                {name === current && <span className="badge plain">current</span>}
                {size?.offered === false && <span className="badge warn">retired</span>}
                <PastQuota environment={environment?.name} size={name} />
              </span>
            </label>
          );
        })}
      </Group>
    </PreviewedForm>
  );
}

/** Only the server knows which sizes would fit, so each is previewed. */
function PastQuota({ environment, size }: { environment: string | undefined; size: string }): ReactNode {
  const { projectId } = useProject();
  const query = useReading(
    ['fits', projectId, environment, size],
    () => sizeRequest(projectId, environment, size)(client, { query: { dryRun: true } }),
    { isSnapshot: true },
  );
  return hasCode(failureOf(query), 'QUOTA_EXCEEDED') && <span className="badge bad">past quota</span>;
}

function Resized({ report: { changes }, isDefault }: { report: SizeChangeReport; isDefault: boolean }): ReactNode {
  const ifFailed = ({ environment, from }: EnvironmentChange): string =>
    `${environment} stays on ${from.label} (${formatResources(from)})` +
    (isDefault ? ', which is now its own setting. The project’s default stays changed.' : '.');
  return (
    <>
      {changes.every(({ deploymentId }) => deploymentId === null) && <Notice tone="good">The size is set.</Notice>}
      <Rollouts changes={changes} ifFailed={ifFailed} />
    </>
  );
}
