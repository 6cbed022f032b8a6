import { Readiness, Status } from '../health';
import type { Operations } from './operation';

export const healthOperations = {
  health: { summary: 'The process is up', access: 'public', response: Status },
  readiness: {
    summary: 'The process reaches its database, does its jobs, and is not stopping',
    access: 'public',
    response: Readiness,
  },
} as const satisfies Operations;
