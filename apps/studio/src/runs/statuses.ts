import type { Choice } from '../ui/form';

export const STATUS_CHOICES: Choice[] = [
  ['', 'Any status'],
  'queued',
  'running',
  'waiting',
  'held',
  'completed',
  'failed',
  'cancelled',
];
