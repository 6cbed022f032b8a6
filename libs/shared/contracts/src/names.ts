// Apart from the schemas that use them, so that Studio and the CLI can have them without zod.

export const GITHUB_ACTIONS = 'https://token.actions.githubusercontent.com';
export const GITLAB = 'https://gitlab.com';

export const WEBHOOK_EVENT_TYPES = ['incident.opened', 'run.held', 'run.failed', 'rollout.finished'] as const;
export type WebhookEventType = (typeof WEBHOOK_EVENT_TYPES)[number];

export const MIN_PASSWORD_LENGTH = 12;

/** Where a bundle holds the SDKs that the CLI ships. */
export const NODE_SDK_FOLDER = 'node_modules/@berthage/sdk';
export const PYTHON_SDK_PATH = '.berthage/sdk';
