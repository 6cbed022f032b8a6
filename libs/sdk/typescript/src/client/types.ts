import type { Workflow } from '../definitions.js';

export type InputOf<W extends Workflow> = Parameters<W['run']>[0];
export type OutputOf<W extends Workflow> = W extends Workflow<never, infer Output> ? Output : never;

export type RunStatus = 'queued' | 'running' | 'waiting' | 'held' | 'completed' | 'failed' | 'cancelled';

export interface RunSummary {
  id: string;
  environment: string;
  workflow: string;
  status: RunStatus;
  /** Why it is not running, such as `signal`, `time` or `worker`. */
  waitingFor: string | null;
  wakeAt: string | null;
  parentId: string | null;
  retryOf: string | null;
  retriedBy: string | null;
  tags: string[];
  concurrencyKey: string | null;
  error: { code: string; message: string; stepId: string | null } | null;
  warnings: string[];
  stepCount: number;
  createdAt: string;
  endedAt: string | null;
}

export interface Run<Output = unknown> extends RunSummary {
  input: unknown;
  /** Null unless the run has completed. */
  output: Output | null;
}

export interface StepSummary {
  id: string;
  kind: 'step' | 'tool' | 'sleep' | 'signal' | 'child';
  name: string;
  /** Such as `running`, `waiting`, `completed` or `failed`. */
  status: string;
  childRunId: string | null;
  startedAt: string;
  endedAt: string | null;
}

export interface Step extends StepSummary {
  input: unknown;
  result: unknown;
  error: unknown;
}

/** After a `reset`, what that step has emitted so far no longer counts. After `truncated`, no more chunks come. */
export type RunEvent = { id: string } & (
  | { type: 'chunk'; stepId: string; value: unknown }
  | { type: 'reset'; stepId: string }
  | { type: 'truncated' }
  | { type: 'step'; step: StepSummary }
  | { type: 'run'; run: RunSummary }
);

export interface ClientOptions {
  url: string;
  /** A service token, a personal key, or a run token. */
  token: string;
  /** `org/slug`, a slug or an id. The default is the service token's project. */
  project?: string | undefined;
  /** The default is the service token's environment, or else `production`. */
  environment?: string | undefined;
}

export interface Abortable {
  signal?: AbortSignal | undefined;
}

export interface Repeatable extends Abortable {
  /** Makes your own repeats of the call take effect once. The client's repeats always do. */
  idempotencyKey?: string | undefined;
}

export interface StartOptions extends Repeatable {
  tags?: string[];
  concurrencyKey?: string;
  startAt?: Date | string;
  timeoutMs?: number;
  memoryMib?: number;
}

export interface FollowOptions extends Abortable {
  /** The id of the last event that you have handled. */
  lastEventId?: string | undefined;
  /** False leaves out the events of steps. */
  steps?: boolean;
}

export interface ListOptions extends Abortable {
  tag?: string;
  status?: RunStatus;
  waitingFor?: 'signal' | 'children' | 'time';
  workflow?: string;
  parentId?: string;
  errorCode?: string;
  from?: Date | string;
  to?: Date | string;
}

export interface RunTokenOptions extends Abortable {
  /** The default is `['read']`. */
  scopes?: ('read' | 'signal')[];
  /** At most 24 hours off. The default is an hour. */
  expiresAt?: Date | string;
}

export interface RunToken {
  token: string;
  runId: string;
  scopes: ('read' | 'signal')[];
  expiresAt: string;
}
