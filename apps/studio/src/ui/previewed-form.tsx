import type { Answer } from '@berthage/client';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useReading } from '../api/hooks';
import type { Intent } from '../api/intent';
import { lastKnown } from '../api/reading';
import { type Asking, FormInDialog } from './dialog';
import { Loaded } from './loaded';

/** Sends the same request either as a dry run, or for real with the dry run's tag. */
export type PreviewedRequest<Report> = (
  api: Pick<Intent, 'send'>,
  mode: { query: { dryRun: boolean }; ifMatch?: string },
) => Promise<Answer<Report>>;

interface Props<Report> extends Pick<Asking<Report>, 'submit' | 'after' | 'onDone' | 'children'> {
  /** Says what is previewed. When it changes, so does the preview. */
  previewKey: readonly unknown[];
  send: PreviewedRequest<Report>;
  preview: (report: Report) => ReactNode;
  /** False for a preview which shows that there is nothing to do. */
  isWorthSending?: (report: Report) => boolean;
  close: () => void;
}

/** Shows what a change would do, and then applies exactly that, or nothing. The preview is never refreshed behind the user's back. */
export function PreviewedForm<Report>(props: Props<Report>): ReactNode {
  const { previewKey, send, preview, isWorthSending = () => true, children, ...form } = props;
  const query = useReading(['preview', ...previewKey], () => send(client, { query: { dryRun: true } }), {
    isSnapshot: true,
  });
  const seen = lastKnown(query);
  return (
    <FormInDialog
      {...form}
      isReady={seen !== undefined && isWorthSending(seen.body)}
      send={async (_, api) => (await send(api, { query: { dryRun: false }, ifMatch: seen?.etag })).body}
      onRefused={query.refresh}
    >
      {children}
      <Loaded query={query}>{({ body }) => preview(body)}</Loaded>
    </FormInDialog>
  );
}
