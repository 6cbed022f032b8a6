import { z } from 'zod';
import { Id, Slug, text } from './common';
import { MAX_WAIT_MS } from './duration';
import { CodeName, ConcurrencyKey, RecoveryPolicy, StepKind, Tags } from './runs';
import { Hosting } from './sizes';

const Count = z.int32().min(0);

/** A payload travels as a string that holds JSON text, so that nothing between its ends has to parse it. */
const JsonText = z.string();

export const AttemptToken = z.string().regex(/^run_[0-9a-z]{1,40}\.[1-9]\d{0,8}$/, 'is not an attempt token');

export const JoinRequest = z.strictObject({
  projectId: Id.optional().meta({ description: 'By default, the project of the service token.' }),
  environment: Slug.optional().meta({ description: 'By default, the one that the service token is for.' }),
  name: text(200).optional().meta({ description: 'What listings call the worker, such as its host name.' }),
});
export type JoinRequest = z.infer<typeof JoinRequest>;

export const Joined = z.object({ workerId: Id, token: z.string() });
export type Joined = z.infer<typeof Joined>;

export const LeaveRequest = z.strictObject({ reason: z.enum(['drained', 'crashed', 'out_of_memory']) });
export type LeaveRequest = z.infer<typeof LeaveRequest>;

export const Empty = z.strictObject({});
export type Empty = z.infer<typeof Empty>;

export const Registration = z.strictObject({
  protocol: z.literal(1, 'this server speaks worker protocol 1'),
  sdk: text(100),
  workflows: z.array(CodeName).min(1).max(1000),
  instance: text(100)
    .optional()
    .meta({ description: 'A random value. Only the first to register with one is accepted.' }),
});
export type Registration = z.infer<typeof Registration>;

export const Registered = z.object({
  workerId: Id,
  hosting: Hosting,
  concurrency: z.int(),
  leaseMs: z.int(),
  cancelGraceMs: z.int().optional().meta({ description: 'How long a step that has timed out gets to stop.' }),
  crowdedAboveMib: z.int().nullable(),
  limitMib: z.int().nullable().optional().meta({ description: 'The memory of the worker’s size.' }),
  maxPayloadBytes: z.int(),
  maxPayloadDepth: z.int(),
  maxLiveOutputBytes: z.int().optional().meta({ description: 'The most live output that is kept of one run.' }),
  features: z
    .array(z.string())
    .optional()
    .meta({ description: 'The optional parts of the protocol that this server has. A 0.1.0 server leaves it out.' }),
});
export type Registered = z.infer<typeof Registered>;

/** Sent between `register` and the first claim. Unknown fields are ignored, so that a later SDK can say more. */
export const Description = z.object({
  features: z.array(text(50)).max(50).meta({ description: 'The optional parts of the protocol that this SDK has.' }),
  baseMib: Count.optional().meta({ description: 'The working set now, before the first run.' }),
  workflows: z
    .array(
      z.object({
        name: CodeName,
        memoryMib: Count.min(1).optional(),
        maxOpenSteps: Count.min(1).optional(),
        concurrency: z.object({ perKey: Count.min(1).optional(), total: Count.min(1).optional() }).optional(),
      }),
    )
    .max(1000),
});
export type Description = z.infer<typeof Description>;

export const Directives = z.strictObject({
  drain: z.boolean(),
  concurrency: Count,
  cancel: z.array(AttemptToken).max(10_000),
});
export type Directives = z.infer<typeof Directives>;

export const Heartbeat = z.strictObject({
  memoryMib: Count,
  peakMemoryMib: Count.optional().meta({ description: 'The highest working set since the heartbeat before.' }),
  known: Directives,
});
export type Heartbeat = z.infer<typeof Heartbeat>;

export const JournalRequest = z.strictObject({ token: AttemptToken, after: Count });
export type JournalRequest = z.infer<typeof JournalRequest>;

const StepIdentity = z.strictObject({
  index: Count,
  kind: StepKind,
  name: CodeName,
  inputHash: text(64).nullable(),
  key: text(200),
});

const SettledStatus = z.enum(['completed', 'failed', 'unknown_outcome']);

export const JournalPage = z.object({
  settled: z.array(
    z.object({
      ...StepIdentity.shape,
      position: z.int(),
      status: SettledStatus,
      result: JsonText.nullable(),
    }),
  ),
  more: z.boolean(),
  carried: z.array(z.object({ key: z.string(), status: SettledStatus, result: JsonText.nullable() })),
  unsettled: z.array(
    z.object({
      ...StepIdentity.shape,
      policy: RecoveryPolicy.nullable(),
      status: z.enum(['interrupted', 'awaiting_check', 'held', 'waiting']),
      tries: z.int().optional(),
      hasEmitted: z.boolean().optional().meta({ description: 'It needs a reset before it runs again.' }),
      dueInMs: z
        .number()
        .nullable()
        .optional()
        .meta({ description: 'For a wait: 0 if it has ended, null with no deadline.' }),
    }),
  ),
});
export type JournalPage = z.infer<typeof JournalPage>;

export const ClaimRequest = z.strictObject({ slots: Count.min(1), received: z.int().min(0) });
export type ClaimRequest = z.infer<typeof ClaimRequest>;

export const ClaimedAttempt = z.object({
  token: AttemptToken,
  runId: Id,
  number: z.int(),
  workflow: z.string(),
  input: JsonText.nullable(),
  keyScope: z.string(),
  hasJournal: z.boolean(),
  journal: JournalPage.optional().meta({ description: 'The first page, if the journal is short.' }),
  recordStarts: z.boolean(),
  maxOpenSteps: z
    .int()
    .nullable()
    .optional()
    .meta({ description: 'Set if the run is to have fewer steps open at once than its workflow allows.' }),
});
export type ClaimedAttempt = z.infer<typeof ClaimedAttempt>;

export const Claim = z.object({ received: z.int(), attempts: z.array(ClaimedAttempt), drain: z.boolean() });
export type Claim = z.infer<typeof Claim>;

const ChildOptions = z.strictObject({
  memoryMib: Count.min(1).optional(),
  tags: Tags.optional(),
  concurrencyKey: ConcurrencyKey.optional(),
  detached: z.boolean().optional(),
});

const MAX_DATE_MS = 8.64e15;

export const StepRecord = StepIdentity.extend({
  policy: RecoveryPolicy.nullable(),
  hasCheck: z.boolean(),
  calledAfter: Count,
  input: JsonText.optional(),
  status: z.enum(['running', 'waiting', 'held', 'completed', 'failed', 'unknown_outcome']),
  position: Count.min(1).optional(),
  result: JsonText.optional(),
  byCheck: z.boolean().optional(),
  durationMs: Count.optional(),
  tries: Count.optional().meta({ description: 'How many tries had failed when the step last waited for another.' }),
  waitMs: z.int().min(0).max(MAX_WAIT_MS).optional(),
  waitUntilMs: z.int().min(0).max(MAX_DATE_MS).optional().meta({ description: 'Since the epoch.' }),
  child: ChildOptions.optional(),
})
  .refine(
    ({ status, position }) =>
      (status === 'running' || status === 'waiting' || status === 'held') === (position === undefined),
    {
      path: ['position'],
      error: 'is given exactly when the step is settled',
    },
  )
  .refine(
    ({ kind, status }) => kind === 'step' || kind === 'tool' || ['waiting', 'completed', 'failed'].includes(status),
    {
      path: ['status'],
      error: 'of a wait must be waiting, completed or failed',
    },
  );
export type StepRecord = z.infer<typeof StepRecord>;

const Total = z.int().min(0);

/** All but the first are figures of the whole worker over the attempt, neighbours included. */
const Usage = {
  ownMemoryMib: Count.optional().meta({ description: 'The most that this run held. Needs the feature `memory`.' }),
  peakMemoryMib: Count.optional(),
  baseMemoryMib: Count.optional().meta({ description: 'The working set before the worker took its first run.' }),
  runsOnWorker: Count.optional(),
  cpuMs: Total.optional(),
  throttledMs: Total.optional(),
};

export const AttemptEnd = z.discriminatedUnion('outcome', [
  z.strictObject({ outcome: z.literal('completed'), output: JsonText.optional(), ...Usage }),
  z.strictObject({
    outcome: z.literal('failed'),
    code: z.enum(['WORKFLOW_ERROR', 'WORKFLOW_UNKNOWN', 'REPLAY_MISMATCH', 'INVALID_INPUT']),
    message: z.string().max(20_000),
    stack: z.string().max(20_000).optional(),
    stepIndex: Count.optional(),
    ...Usage,
  }),
  z.strictObject({ outcome: z.literal('released'), ...Usage }),
  z.strictObject({ outcome: z.literal('waiting'), replayMs: Count.optional(), ...Usage }),
]);
export type AttemptEnd = z.infer<typeof AttemptEnd>;

export const AttemptWrite = z.strictObject({
  token: AttemptToken,
  steps: z.array(StepRecord),
  end: AttemptEnd.optional(),
});
export type AttemptWrite = z.infer<typeof AttemptWrite>;

export const RecordRequest = z.strictObject({ writes: z.array(AttemptWrite).min(1).max(10_000) });

export const Notice = z.object({
  token: AttemptToken,
  code: z.enum(['STALE_ATTEMPT', 'HAND_OVER', 'CANCEL']),
  declined: z.array(z.int()),
});
export type Notice = z.infer<typeof Notice>;

export const Recorded = z.object({ notices: z.array(Notice) });
export type Recorded = z.infer<typeof Recorded>;

export const WaitOutcome = z.object({
  number: z.int().meta({ description: 'Rises in the order in which the run’s outcomes were decided.' }),
  index: z.int(),
  status: z
    .enum(['completed', 'failed', 'due'])
    .meta({ description: '`due` ends the delay before a step’s next try.' }),
  result: JsonText.nullable(),
});
export type WaitOutcome = z.infer<typeof WaitOutcome>;

export const WaitOutcomes = z.object({ outcomes: z.array(WaitOutcome) });
export type WaitOutcomes = z.infer<typeof WaitOutcomes>;

export const WarnRequest = z.strictObject({
  token: AttemptToken,
  warnings: z.array(z.string().min(1).max(1000)).min(1).max(20),
});
export type WarnRequest = z.infer<typeof WarnRequest>;
