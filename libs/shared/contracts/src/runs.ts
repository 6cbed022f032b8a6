import { z } from 'zod';
import { Autopsy, MemoryCause } from './autopsy';
import { Fix, Flag, Id, PageQuery, Payload, Slug, text, Timestamp } from './common';
import { MAX_WAIT_MS } from './duration';
import { runErrorCodes } from './error-codes';
import { Size } from './sizes';
import { Verdict, WorkerExit } from './workers';

/** The name of a workflow, a step or a tool. */
export const CodeName = text(200);

export const RunStatus = z.enum(['queued', 'running', 'waiting', 'held', 'completed', 'failed', 'cancelled']);
export type RunStatus = z.infer<typeof RunStatus>;

/** What a run in the status `waiting` waits for. With several kinds of wait open, it is the last of these that applies. */
export const AwaitedKind = z.enum(['time', 'children', 'signal']);
export type AwaitedKind = z.infer<typeof AwaitedKind>;

export const WaitingFor = z.enum([
  'worker',
  'side_worker',
  'environment_start',
  'host_memory',
  'resolution',
  'memory',
  'concurrency_limit',
  ...AwaitedKind.options,
]);
export type WaitingFor = z.infer<typeof WaitingFor>;

export const RunError = z
  .object({
    code: z.enum(runErrorCodes),
    message: z.string(),
    incidentId: Id.nullable(),
    stepId: z.string().nullable(),
    stack: z.string().nullable(),
    fixes: z.array(Fix),
  })
  .meta({ id: 'RunError' });
export type RunError = z.infer<typeof RunError>;

export const Attempt = z
  .object({
    number: z.int(),
    workerId: Id,
    artifactId: Id.nullable(),
    size: Size.nullable().meta({ description: 'The largest size that its worker had meanwhile.' }),
    grownFrom: Size.nullable().meta({
      description: 'The size that the worker started with, if it was larger meanwhile.',
    }),
    startedAt: Timestamp,
    endedAt: Timestamp.nullable(),
    endReason: z.enum([...Verdict.options, 'finished']).nullable(),
    endedInWait: z.boolean().meta({ description: 'The run left its worker to wait. Its `endReason` is `planned`.' }),
    charged: z.boolean(),
    peakMemoryMib: z.int().nullable().meta({ description: 'The whole worker’s peak meanwhile.' }),
    ownMemoryMib: z
      .int()
      .nullable()
      .meta({ description: 'An estimate of the most that this run held. Null where it was not measured.' }),
    runsOnWorker: z.int().nullable().meta({ description: 'The most runs on the worker at once, this one included.' }),
    cpuMs: z.int().nullable().meta({ description: 'The CPU time that the whole worker used meanwhile.' }),
    throttledMs: z.int().nullable().meta({ description: 'How long the worker was held at its CPU limit meanwhile.' }),
  })
  .meta({ id: 'Attempt' });
export type Attempt = z.infer<typeof Attempt>;

export const RunSummary = z
  .object({
    id: Id,
    projectId: Id,
    environment: Slug,
    workflow: z.string(),
    status: RunStatus,
    waitingFor: WaitingFor.nullable(),
    wakeAt: Timestamp.nullable().meta({
      description: 'When a waiting run wakes, unless a signal or a child wakes it sooner.',
    }),
    parentId: Id.nullable(),
    childCount: z.int().meta({ description: 'How many child runs it has started.' }),
    retryOf: Id.nullable(),
    retriedBy: Id.nullable().meta({ description: 'Its retry, or the latest if it has several.' }),
    experimentOn: Id.nullable(),
    schedule: z.string().nullable().meta({ description: 'The name of the schedule that started it.' }),
    tags: z.array(z.string()),
    concurrencyKey: z.string().nullable(),
    error: RunError.nullable(),
    warnings: z.array(z.string()),
    stepCount: z.int(),
    createdAt: Timestamp,
    endedAt: Timestamp.nullable(),
  })
  .meta({ id: 'RunSummary' });
export type RunSummary = z.infer<typeof RunSummary>;

export const Run = RunSummary.extend({ input: Payload, output: Payload, attempts: z.array(Attempt) }).meta({
  id: 'Run',
});
export type Run = z.infer<typeof Run>;

const TimeoutMs = z
  .int()
  .min(1)
  .max(366 * 86_400_000);

const Tag = text(200);

export const Tags = z
  .array(Tag)
  .max(10, 'may be at most 10')
  .overwrite((tags) => [...new Set(tags)]);

export const ConcurrencyKey = text(200).meta({
  description: 'Runs with equal keys share a workflow’s `perKey` limit.',
});

const StartAt = Timestamp.refine((time) => !(Date.parse(time) > Date.now() + MAX_WAIT_MS), 'must be within 366 days')
  // PostgreSQL refuses an offset of 16 hours or more, which RFC 3339 allows.
  .overwrite((time) => (Number.isNaN(Date.parse(time)) ? time : new Date(time).toISOString()))
  .meta({
    description: 'The run waits until then. A time in the past starts it at once.',
  });

export const NewRun = z.strictObject({
  workflow: CodeName,
  input: Payload.optional(),
  timeoutMs: TimeoutMs.optional(),
  memoryMib: z.int32().min(1).optional(),
  startAt: StartAt.optional(),
  tags: Tags.optional(),
  concurrencyKey: ConcurrencyKey.optional(),
});

export const NewRunBatch = z.strictObject({ runs: z.array(NewRun).min(1).max(1000) });

export const NewExperiment = z.strictObject({
  workflow: CodeName,
  inputs: z.array(Payload).min(1).max(1000),
  timeoutMs: TimeoutMs.optional(),
});

export const WaitQuery = z.strictObject({ wait: z.coerce.number().min(0).max(600).optional() });

/** The filters of the list of runs, which also say what to retry or cancel in bulk. */
export const RunSelection = z.strictObject({
  environment: Slug.optional(),
  status: RunStatus.optional(),
  waitingFor: AwaitedKind.optional().meta({ description: 'Only runs in the status `waiting` match.' }),
  parentId: Id.optional(),
  workflow: CodeName.optional(),
  errorCode: z.enum(runErrorCodes).optional(),
  tag: Tag.optional(),
  retried: Flag.optional().meta({ description: 'Whether the run has a retry.' }),
  from: Timestamp.optional(),
  to: Timestamp.optional(),
});
export type RunSelection = z.infer<typeof RunSelection>;

export const RunFilter = PageQuery.extend(RunSelection.shape);
export type RunFilter = z.infer<typeof RunFilter>;

export const RetryOptions = z.strictObject({
  artifact: z.enum(['current', 'original']).default('current'),
  fromStart: z.boolean().default(false),
  repeatUnknown: z.boolean().default(false),
});
export type RetryOptions = z.infer<typeof RetryOptions>;

export const RecoveryPolicy = z.enum(['idempotent_retry', 'unknown_outcome', 'hold']);
export type RecoveryPolicy = z.infer<typeof RecoveryPolicy>;

export const StepKind = z.enum(['step', 'tool', 'sleep', 'signal', 'child']);
export type StepKind = z.infer<typeof StepKind>;

export const StepStatus = z.enum([
  'running',
  'waiting',
  'interrupted',
  'awaiting_check',
  'held',
  'completed',
  'failed',
  'unknown_outcome',
  'abandoned',
]);
export type StepStatus = z.infer<typeof StepStatus>;

export const StepSummary = z
  .object({
    id: z.string().meta({ description: 'The step’s number within its run, from "0".' }),
    kind: StepKind,
    name: z.string(),
    recoveryPolicy: RecoveryPolicy.nullable(),
    idempotencyKey: z.string(),
    status: StepStatus,
    attempt: z.int().meta({ description: 'The attempt that last ran it; 0 if it was kept from a retried run.' }),
    interruptions: z.int(),
    wakeAt: Timestamp.nullable().meta({
      description: 'The deadline of a wait, or of the delay before a step’s next try.',
    }),
    childRunId: Id.nullable(),
    settledBy: z.enum(['worker', 'check', 'policy', 'resolution']).nullable(),
    startedAt: Timestamp,
    endedAt: Timestamp.nullable(),
  })
  .meta({ id: 'StepSummary' });
export type StepSummary = z.infer<typeof StepSummary>;

export const StepFilter = z.strictObject({
  status: StepStatus.optional(),
  text: text(200).optional().meta({ description: 'Found in the name or in a preview, in upper or lower case.' }),
  previews: Flag.optional().meta({ description: 'Adds `inputPreview` and `resultPreview`.' }),
});
export type StepFilter = z.infer<typeof StepFilter>;

const Preview = z.string().nullable().optional().meta({ description: 'The first 200 characters of its JSON text.' });

export const ListedStep = StepSummary.extend({ inputPreview: Preview, resultPreview: Preview }).meta({
  id: 'ListedStep',
});
export type ListedStep = z.infer<typeof ListedStep>;

export const Step = StepSummary.extend({ input: Payload, result: Payload, error: Payload }).meta({ id: 'Step' });
export type Step = z.infer<typeof Step>;

export const Resolution = z
  .strictObject({ outcome: z.enum(['succeeded', 'not_applied', 'failed']), result: Payload.optional() })
  .refine(({ outcome, result }) => outcome !== 'not_applied' || result === undefined, {
    path: ['result'],
    error: 'a call that did not take effect has no result',
  });
export type Resolution = z.infer<typeof Resolution>;

export const NewSignal = z.strictObject({
  name: CodeName,
  value: Payload.optional(),
  stepId: z
    .string()
    .regex(/^\d{1,9}$/, 'must be a step’s id, such as "3"')
    .optional()
    .meta({ description: 'The wait that it answers. The signal is refused if that wait has ended.' }),
});
export type NewSignal = z.infer<typeof NewSignal>;

export const Signal = z
  .object({
    runId: Id,
    name: z.string(),
    stepId: z.string().nullable().meta({ description: 'The wait that took it. Null if it is stored for a later one.' }),
    createdAt: Timestamp,
  })
  .meta({ id: 'Signal' });
export type Signal = z.infer<typeof Signal>;

export const Backlog = z
  .object({
    environments: z.array(
      z.object({
        name: Slug,
        queued: z.int(),
        isCapped: z.boolean().meta({ description: 'More are queued than the 10,000 that are counted.' }),
        running: z.int(),
        waiting: z.int(),
        isWaitingCapped: z.boolean().meta({ description: 'More are waiting than the 10,000 that are counted.' }),
        held: z.int(),
      }),
    ),
  })
  .meta({ id: 'Backlog' });
export type Backlog = z.infer<typeof Backlog>;

export const IncidentStatus = z.enum(['open', 'closed']).meta({
  description:
    'Open until each run that it hit has ended, and a retry of each that it failed has completed, or it is closed.',
});

export const IncidentSummary = z
  .object({
    id: Id,
    projectId: Id,
    environment: Slug,
    status: IncidentStatus,
    verdict: Verdict,
    evidence: z.string(),
    cause: MemoryCause.nullable().meta({ description: 'Null unless memory ran out.' }),
    summary: z.string().meta({ description: 'What happened, in one sentence.' }),
    size: Size.nullable(),
    culpritRunId: Id.nullable(),
    runCount: z.int(),
    deathCount: z.int(),
    fixes: z.array(Fix),
    createdAt: Timestamp,
  })
  .meta({ id: 'IncidentSummary' });
export type IncidentSummary = z.infer<typeof IncidentSummary>;

export const OpenStep = z.object({ runId: Id, stepId: z.string(), name: z.string() });
export type OpenStep = z.infer<typeof OpenStep>;

export const FixProgress = z
  .object({
    status: z.enum(['rolling_out', 'retrying', 'completed', 'failed']),
    requestedAt: Timestamp,
    deploymentId: Id.nullable().meta({ description: 'The rollout that the retries wait for.' }),
    error: z.string().nullable(),
    retries: z.array(z.object({ id: Id, retryOf: Id, status: RunStatus })),
    skipped: z.array(z.object({ runId: Id, reason: z.string() })),
  })
  .meta({ id: 'FixProgress' });
export type FixProgress = z.infer<typeof FixProgress>;

export const Incident = IncidentSummary.extend({
  autopsy: Autopsy.nullable().meta({ description: 'That of the death with the best evidence.' }),
  deaths: z.array(
    z.object({
      workerId: Id,
      size: Size.nullable(),
      exit: WorkerExit,
      cause: MemoryCause.nullable(),
      autopsy: Autopsy.nullable(),
      runsOnWorker: z.int(),
      openSteps: z.array(OpenStep),
      at: Timestamp,
    }),
  ),
  runs: z.array(
    z.object({
      id: Id,
      workflow: z.string(),
      status: RunStatus,
      culprit: z.boolean(),
      retry: z
        .object({ id: Id, status: RunStatus })
        .nullable()
        .meta({ description: 'Its retry, or the latest if it has several.' }),
    }),
  ),
  unknownCalls: z.array(OpenStep.extend({ status: StepStatus, idempotencyKey: z.string() })),
  remedy: z.string().nullable().meta({ description: 'What to do about a kill for memory, in words.' }),
  fix: FixProgress.nullable().meta({ description: 'How far the fix has come, once somebody has asked for it.' }),
}).meta({ id: 'Incident' });
export type Incident = z.infer<typeof Incident>;

export const IncidentRetry = z.object({
  runs: z.array(RunSummary),
  skipped: z.array(z.object({ runId: Id, reason: z.string() })),
});
export type IncidentRetry = z.infer<typeof IncidentRetry>;
