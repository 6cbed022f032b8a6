import { z } from 'zod';
import { Flag, Id, NumberedPageQuery, Timestamp } from './common';
import { Size } from './sizes';

export const Verdict = z.enum(['oom', 'host_pressure', 'planned', 'oom_suspected', 'crashed', 'lost']);
export type Verdict = z.infer<typeof Verdict>;

export const WorkerStatus = z.enum(['starting', 'ready', 'draining', 'parked', 'exited']);
export type WorkerStatus = z.infer<typeof WorkerStatus>;

export const WorkerExit = z
  .object({
    verdict: Verdict,
    evidence: z.string(),
    exitCode: z.int().nullable(),
    signal: z.string().nullable(),
    lastLogLines: z.array(z.string()),
  })
  .meta({ id: 'WorkerExit' });
export type WorkerExit = z.infer<typeof WorkerExit>;

export const Worker = z
  .object({
    id: Id,
    name: z.string().nullable().meta({ description: 'What a customer-hosted worker called itself.' }),
    sdk: z.string().nullable(),
    deploymentId: Id.nullable(),
    artifactId: Id.nullable(),
    role: z.enum(['main', 'side', 'spare']),
    status: WorkerStatus,
    size: Size.nullable().meta({ description: 'Its size now, or at its exit.' }),
    grownFrom: Size.nullable().meta({ description: 'The size that it started with, if it is larger now.' }),
    enforcement: z
      .string()
      .nullable()
      .meta({ description: '`cgroup-v2`, `cgroup-v1`, `watchdog`, `docker` or `kubernetes`.' }),
    pid: z.int().nullable(),
    workingSetMib: z.int().nullable().meta({ description: 'At the last heartbeat.' }),
    exit: WorkerExit.nullable(),
    createdAt: Timestamp,
    readyAt: Timestamp.nullable(),
    exitedAt: Timestamp.nullable(),
  })
  .meta({ id: 'Worker' });
export type Worker = z.infer<typeof Worker>;

export const LogLine = z
  .object({
    workerId: Id.meta({ description: 'For the stream `install`, the id of that install.' }),
    at: Timestamp,
    stream: z.enum(['stdout', 'stderr', 'install']),
    text: z.string(),
    runId: Id.nullable().meta({ description: 'The run whose code wrote it, where that is known.' }),
    stepId: z.string().nullable().meta({ description: 'Null for a workflow’s own code.' }),
  })
  .meta({ id: 'LogLine' });
export type LogLine = z.infer<typeof LogLine>;

export const LogQuery = NumberedPageQuery.extend({ workerId: Id.optional(), tail: Flag.default(false) });

export const LogPage = z.object({
  items: z.array(LogLine),
  nextCursor: z.string().nullable(),
  followCursor: z.string().meta({ description: 'Pass it as `cursor` later to get the lines written since.' }),
});
export type LogPage = z.infer<typeof LogPage>;
