import type { Answer } from '@berthage/client';
import { useQuery } from '@tanstack/react-query';
import { type ReactNode, useRef } from 'react';
import { hasCode } from '../api/client';
import { useAction } from '../api/hooks';
import { Outcome } from '../ui/dialog';
import { Loading } from '../ui/loaded';
import { ErrorNotice, Notice } from '../ui/notice';

interface PreviewedFormProps<Report> {
  /** Says what is previewed. When it changes, so does the preview. */
  previewKey: readonly unknown[];
  send: (request: { query: { dryRun: boolean }; ifMatch?: string }) => Promise<Answer<Report>>;
  submit: string;
  preview: (report: Report) => ReactNode;
  outcome: (report: Report) => ReactNode;
  close: () => void;
  children?: ReactNode;
}

/** Shows what a change would do, and then applies exactly that, or nothing. */
export function PreviewedForm<Report>(props: PreviewedFormProps<Report>): ReactNode {
  const { previewKey, send, submit, close, children } = props;
  // A second click can come before React has drawn the first.
  const isSending = useRef(false);
  const apply = useAction((ifMatch: string | undefined) =>
    send({ query: { dryRun: false }, ifMatch }).catch((error: unknown) => {
      isSending.current = false;
      throw error;
    }),
  );
  const preview = useQuery({
    queryKey: ['preview', ...previewKey],
    queryFn: () => send({ query: { dryRun: true } }),
    enabled: !apply.isSuccess,
    gcTime: 0,
    refetchOnWindowFocus: false,
    refetchOnReconnect: false,
  });
  if (apply.data) return <Outcome close={close}>{props.outcome(apply.data.body)}</Outcome>;

  const isReady = preview.isSuccess && !preview.isFetching;
  return (
    <form
      className="stack"
      onSubmit={(event) => {
        event.preventDefault();
        if (!isReady || isSending.current) return;
        isSending.current = true;
        apply.mutate(preview.data.etag);
      }}
    >
      {preview.error ? (
        <ErrorNotice error={preview.error} />
      ) : preview.data ? (
        props.preview(preview.data.body)
      ) : (
        <Loading />
      )}
      {children}
      <ApplyError error={apply.error} />
      <div className="row buttons">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button className="primary" disabled={!isReady} aria-busy={apply.isPending}>
          {submit}
        </button>
      </div>
    </form>
  );
}

export function ApplyError({ error }: { error: Error | null }): ReactNode {
  return hasCode(error, 'DRY_RUN_STALE') ? (
    <Notice tone="bad">
      Something changed in the meantime, so nothing was applied. Look at the new preview above.
    </Notice>
  ) : (
    <ErrorNotice error={error} />
  );
}
