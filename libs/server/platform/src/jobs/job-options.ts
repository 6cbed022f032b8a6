import type { JobsOptions } from 'bullmq';

export type JobName = 'reconcile-environment' | 'recover-worker' | 'resize-worker' | 'finish-fix' | 'pulse';

export interface JobData {
  id: string;
  /** Absent in an immediate job. A 0.1.0 server sends only those, and treats the other two kinds as immediate once they are due. */
  kind?: 'delayed' | 'retry';
  traceparent?: string | undefined;
}

// BullMQ drops a new job while another with its deduplication id is waiting, delayed or backing off. So each kind of job
// has an id of its own, or an event would have to wait for the end of a delay. `keepLastIfActive` keeps a job that is
// added while another runs, and queues it behind everyone else's afterwards: a busy environment holds only one slot.

const FIRST_RETRY_MS = 250;
/** Together about 16 s. After them, only the sweep asks again. */
const RETRIES = 6;

const REMOVE_WHEN_ENDED = { removeOnComplete: true, removeOnFail: true };

/** 0.1.0 deduplicates by the same id, so its jobs and ours merge. */
export function keyOf(name: string, id: string): string {
  return `${name}-${id}`;
}

export function immediateJob(name: string, id: string): JobsOptions {
  return { ...REMOVE_WHEN_ENDED, deduplication: { id: keyOf(name, id), keepLastIfActive: true } };
}

export function delayedJob(name: string, id: string, delayMs: number): JobsOptions {
  return {
    ...REMOVE_WHEN_ENDED,
    deduplication: { id: `${keyOf(name, id)}-delayed`, keepLastIfActive: true, replace: true },
    delay: Math.max(1, Math.ceil(delayMs)),
  };
}

/** Follows an immediate job that failed: after 0.25 s, and then after 0.5 s, 1 s and so on. */
export function retryJob(name: string, id: string): JobsOptions {
  return {
    ...REMOVE_WHEN_ENDED,
    deduplication: { id: `${keyOf(name, id)}-retry`, keepLastIfActive: true },
    delay: FIRST_RETRY_MS,
    attempts: RETRIES,
    backoff: { type: 'exponential', delay: 2 * FIRST_RETRY_MS },
  };
}
