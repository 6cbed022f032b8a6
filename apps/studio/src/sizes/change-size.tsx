import { type CatalogueSize, type Environment, formatResources, type SizeChangeReport } from '@berthage/contracts';
import { useQueries } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { hasCode } from '../api/client';
import { useAction, useAll } from '../api/hooks';
import { useProject } from '../project/context';
import { DialogButton, Outcome } from '../ui/dialog';
import { Group } from '../ui/form';
import { Loaded, Loading } from '../ui/loaded';
import { ErrorNotice, Notice } from '../ui/notice';
import { sendSize, untilActive } from './apply-size';
import { ApplyError } from './previewed-form';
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

function Chooser({
  environment,
  current,
  close,
  catalogue,
}: SizeDialogProps & { catalogue: CatalogueSize[] }): ReactNode {
  const { projectId } = useProject();
  const [chosen, setChosen] = useState(current);
  const [applied, setApplied] = useState<SizeChangeReport>();
  const choiceOf = (size: string): Parameters<typeof sendSize>[0] => ({
    projectId,
    environment: environment?.name,
    size,
  });

  // Every size is previewed, since only the server knows which would fit. None is refreshed behind the user's back.
  const names = ['', ...catalogue.map(({ name }) => name)];
  const previews = useQueries({
    queries: names.map((size) => ({
      queryKey: ['preview', choiceOf(size)],
      queryFn: () => sendSize(choiceOf(size)),
      enabled: applied === undefined,
      gcTime: 0,
      refetchOnWindowFocus: false,
      refetchOnReconnect: false,
    })),
  });
  const preview = previews[names.indexOf(chosen)];

  const apply = useAction(async (etag: string): Promise<void> => {
    const { body } = await sendSize(choiceOf(chosen), etag);
    setApplied(body);
    await Promise.all(
      body.changes.flatMap(({ deploymentId }) => (deploymentId === null ? [] : untilActive(deploymentId))),
    );
  });

  if (applied) {
    const rollouts = applied.changes.filter(({ deploymentId }) => deploymentId !== null);
    return (
      <Outcome close={close}>
        {apply.isPending && <Notice tone="plain">Rolling out.</Notice>}
        {apply.isSuccess && (
          <Notice tone="good">{rollouts.length > 0 ? 'The new workers have taken over.' : 'The size is set.'}</Notice>
        )}
        <ErrorNotice error={apply.error} />
        {rollouts.map(({ environment: name, deploymentId }) => (
          <Link key={name} href={`/deployments/${deploymentId ?? ''}`} onClick={close}>
            See the rollout to {name}
          </Link>
        ))}
      </Outcome>
    );
  }

  const etag = preview?.isSuccess && !preview.isFetching ? preview.data.etag : undefined;
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (etag !== undefined && !apply.isPending) apply.mutate(etag);
      }}
    >
      <Group legend="Worker size">
        {names.map((name, at) => {
          const size = catalogue.find((one) => one.name === name);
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
              <span className="muted">
                {size
                  ? formatResources(size)
                  : environment
                    ? 'follow the project’s default'
                    : 'each keeps what it runs at'}
              </span>
              <span className="row">
                {name === current && <span className="badge plain">current</span>}
                {size?.offered === false && <span className="badge warn">retired</span>}
                {hasCode(previews[at]?.error, 'QUOTA_EXCEEDED') && <span className="badge bad">past quota</span>}
              </span>
            </label>
          );
        })}
      </Group>
      {preview?.error ? (
        <ErrorNotice error={preview.error} />
      ) : preview?.data ? (
        <SizePreview report={preview.data.body} />
      ) : (
        <Loading />
      )}
      <ApplyError error={apply.error} />
      <div className="row buttons">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button className="primary" disabled={etag === undefined || chosen === current} aria-busy={apply.isPending}>
          Change size
        </button>
      </div>
    </form>
  );
}
