// Apart from the schemas that use them, so that Studio and the CLI can have them without zod.

export const GITHUB_ACTIONS = 'https://token.actions.githubusercontent.com';
export const GITLAB = 'https://gitlab.com';

/** A receiver that was written for 0.1.0 knows only these, so later types have to be asked for. */
export const DEFAULT_WEBHOOK_EVENT_TYPES = ['incident.opened', 'run.held', 'run.failed', 'rollout.finished'] as const;
export const WEBHOOK_EVENT_TYPES = [
  ...DEFAULT_WEBHOOK_EVENT_TYPES,
  'leak.found',
  'worker.grown',
  'worker.growth_refused',
  'run.waiting',
] as const;
export type WebhookEventType = (typeof WEBHOOK_EVENT_TYPES)[number];

export const MIN_PASSWORD_LENGTH = 12;

/** Where a bundle holds the SDKs that the CLI ships. */
export const NODE_SDK_FOLDER = 'node_modules/@berthage/sdk';
export const PYTHON_SDK_PATH = '.berthage/sdk';
/** A file in the folder of an SDK that can grow. */
export const GROWTH_MARKER = 'can-grow';

export const MANIFEST_FILE = 'berthage.yaml';
