import type { Webhook } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useAll } from '../api/hooks';
import { useProject } from '../project/context';
import { Empty, Loaded } from '../ui/loaded';
import { Page, Section } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, When } from '../ui/text';
import { NewWebhook, SendAgain, WebhookActions } from './webhook-actions';

export function WebhooksPage(): ReactNode {
  const { projectId } = useProject();
  return (
    <Page
      title="Webhooks"
      lead="Signed in the Standard Webhooks form, and tried again until they arrive."
      actions={<NewWebhook />}
    >
      <Loaded query={useAll('listWebhooks', { projectId })}>
        {(webhooks) =>
          webhooks.length === 0 ? (
            <Empty>There are no webhooks.</Empty>
          ) : (
            webhooks.map((webhook) => <Deliveries key={webhook.id} webhook={webhook} />)
          )
        }
      </Loaded>
    </Page>
  );
}

function Deliveries({ webhook }: { webhook: Webhook }): ReactNode {
  const { id: webhookId, projectId, url, events } = webhook;
  const where = { projectId, webhookId };
  return (
    <Section title={url} lead={events.join(', ')} actions={<WebhookActions webhook={webhook} />}>
      <PagedTable
        label={`Deliveries to ${url}`}
        list="listWebhookDeliveries"
        request={where}
        keyOf={({ id }) => id}
        empty="Nothing has been sent yet."
        columns={[
          { title: 'Event', cell: ({ event }) => event.type },
          { title: 'Status', cell: ({ status }) => <Badge of={status} /> },
          {
            title: 'Last answer',
            kind: 'wide extra',
            cell: ({ attempts }) => (
              <span className="muted clipped">
                {attempts.at(-1)?.responseStatus} {attempts.at(-1)?.detail}
              </span>
            ),
          },
          { title: 'Next try', kind: 'extra', cell: ({ nextAttemptAt }) => <When at={nextAttemptAt} /> },
          { title: 'Created', kind: 'extra', cell: ({ createdAt }) => <When at={createdAt} /> },
          {
            cell: ({ id }) => <SendAgain webhook={webhook} deliveryId={id} />,
          },
        ]}
      />
    </Section>
  );
}
