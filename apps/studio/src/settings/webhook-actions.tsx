import { type Webhook, WEBHOOK_EVENT_TYPES, type WebhookEventType } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { client } from '../api/client';
import { useAction } from '../api/hooks';
import { useProject } from '../project/context';
import { ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Check, Field, Group } from '../ui/form';
import { ErrorNotice } from '../ui/notice';

export function NewWebhook(): ReactNode {
  const { projectId } = useProject();
  return (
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
  );
}

export function WebhookActions({ webhook }: { webhook: Webhook }): ReactNode {
  const where = { projectId: webhook.projectId, webhookId: webhook.id };
  const send = useAction(() => client.call('testWebhook', where));
  return (
    <>
      <button type="button" onClick={() => send.mutate()}>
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
      <ErrorNotice error={send.error} />
    </>
  );
}

export function SendAgain({ webhook, deliveryId }: { webhook: Webhook; deliveryId: string }): ReactNode {
  const where = { projectId: webhook.projectId, webhookId: webhook.id };
  const send = useAction(() => client.call('retryWebhookDelivery', { ...where, deliveryId }));
  return (
    <button type="button" className="quiet" onClick={() => send.mutate()}>
      Send again
    </button>
  );
}
