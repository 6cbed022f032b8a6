import { type Webhook, WEBHOOK_EVENT_TYPES, type WebhookEventType } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useAction, useAll } from '../api/hooks';
import { useProject } from '../project/context';
import { ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Check, Field, Group } from '../ui/form';
import { Empty, Loaded } from '../ui/loaded';
import { ErrorNotice } from '../ui/notice';
import { Page, Section } from '../ui/page';
import { PagedTable } from '../ui/table';
import { Badge, When } from '../ui/text';

export function WebhooksPage(): ReactNode {
  const { projectId } = useProject();
  return (
    <Page
      title="Webhooks"
      lead="Signed in the Standard Webhooks form, and tried again until they arrive."
      actions={
        <FormButton
          label="Add webhook"
          title="Add a webhook"
          look="primary"
          send={(typed) =>
            client.call('createWebhook', {
              projectId,
              body: { url: typed.text('url'), events: typed.all('events') as WebhookEventType[] },
            })
          }
          after={({ signingSecret }) => <ShownOnce what="signing secret" text={signingSecret} />}
        >
          <Field label="URL" name="url" type="url" />
          <Group legend="Events">
            {WEBHOOK_EVENT_TYPES.map((type) => (
              <Check key={type} name="events" value={type} label={type} defaultChecked />
            ))}
          </Group>
        </FormButton>
      }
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

function Deliveries({ webhook: { id: webhookId, projectId, url, events } }: { webhook: Webhook }): ReactNode {
  const where = { projectId, webhookId };
  const send = useAction((deliveryId: string | undefined) =>
    deliveryId === undefined
      ? client.call('testWebhook', where)
      : client.call('retryWebhookDelivery', { ...where, deliveryId }),
  );
  return (
    <Section
      title={url}
      lead={events.join(', ')}
      actions={
        <>
          <button type="button" onClick={() => send.mutate(undefined)}>
            Send a test
          </button>
          <FormButton
            label="Delete"
            title="Delete this webhook?"
            look="quiet"
            isDangerous
            send={() => client.call('deleteWebhook', where)}
          >
            <p>Deliveries that are pending are not sent.</p>
          </FormButton>
        </>
      }
    >
      <ErrorNotice error={send.error} />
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
            cell: ({ id }) => (
              <button type="button" className="quiet" onClick={() => send.mutate(id)}>
                Send again
              </button>
            ),
          },
        ]}
      />
    </Section>
  );
}
