import { type Webhook, WEBHOOK_EVENT_TYPES, type WebhookEventType } from '@berthage/contracts';
import type { ReactNode } from 'react';
import { useProject } from '../project/context';
import { ActionButton } from '../ui/action-button';
import { ShownOnce } from '../ui/copy';
import { FormButton } from '../ui/dialog';
import { Check, Field, Group } from '../ui/form';

export function NewWebhook(): ReactNode {
  const { projectId, can } = useProject();
  if (!can('administer')) return null;
  return (
    <FormButton
      label="Add webhook"
      title="Add a webhook"
      look="primary"
      send={(typed, api) =>
        api.call('createWebhook', {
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
  return (
    <>
      <ActionButton label="Send a test" send={(api) => api.call('testWebhook', where)} />
      <FormButton
        label="Delete"
        title="Delete this webhook?"
        look="quiet"
        isDangerous
        send={(_, api) => api.call('deleteWebhook', where)}
      >
        <p>Nothing more is sent to {webhook.url}, not even the deliveries that are pending.</p>
      </FormButton>
    </>
  );
}

export function SendAgain({ webhook, deliveryId }: { webhook: Webhook; deliveryId: string }): ReactNode {
  const where = { projectId: webhook.projectId, webhookId: webhook.id };
  return (
    <ActionButton
      label="Send again"
      look="quiet"
      send={(api) => api.call('retryWebhookDelivery', { ...where, deliveryId })}
    />
  );
}
