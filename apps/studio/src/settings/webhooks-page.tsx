import { describeDelivery, type Webhook } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useAll } from '../api/hooks';
import { useProject } from '../project/context';
import { Empty, Loaded } from '../ui/loaded';
import { Page, Section } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, When } from '../ui/text';
import { NewWebhook, SendAgain, WebhookActions } from './webhook-actions';

export function WebhooksPage(): ReactNode {
  const { projectId, can } = useProject();
  return (
    <Page
      title="Webhooks"
      lead="Signed in the Standard Webhooks form. A delivery is tried up to 10 times over nearly two days, and not again after the answer 410 Gone."
      actions={can('administer') && <NewWebhook />}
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
          { title: 'Status', cell: (delivery) => <Badge of={describeDelivery(delivery).state} /> },
          {
            title: 'Last answer',
            kind: 'wide below',
            cell: (delivery) => {
              const { responseStatus, detail } = delivery.attempts.at(-1) ?? {};
              return (
                <>
                  <span className="muted clipped" title={detail}>
                    {[responseStatus, detail].filter(Boolean).join(' ')}
                  </span>
                  <small>
                    {describeDelivery(delivery).note}{' '}
                    {delivery.nextAttemptAt && (
                      <>
                        The next try is due <When at={delivery.nextAttemptAt} />.
                      </>
                    )}
                  </small>
                </>
              );
            },
          },
          { title: 'Created', kind: 'below', cell: ({ createdAt }) => <When at={createdAt} /> },
          {
            cell: ({ id }) => <SendAgain webhook={webhook} deliveryId={id} />,
          },
        ]}
      />
    </Section>
  );
}
