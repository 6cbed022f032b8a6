import {
  endOfAttempt,
  formatDuration,
  formatWaitingFor,
  rawMembers,
  type Run,
  type RunSummary,
  type StepSummary,
} from '@berthage/contracts';
import { ago, fields, fixLines, plain, sections, status, table } from '../terminal/text';
import { sizeWithGrowth } from './growth';
import { signalLines, statusView, timeLeft } from './waits';

const SHOWN_PAYLOAD_LENGTH = 2000;

const took = (from: string, to: string | null): string =>
  to === null ? '' : formatDuration(Date.parse(to) - Date.parse(from));

/** A field of the answer as the server wrote it. Only characters that JSON lets through raw are escaped. */
export function payloadText(answerText: string, field: string): string {
  return plain((rawMembers(answerText).get(field) ?? 'null').replaceAll('\r', ''), { keepLines: true });
}

export function errorView({ id, error }: RunSummary): string {
  if (error === null) return '';
  const fixes = [
    ...error.fixes,
    ...(error.incidentId === null
      ? []
      : [{ command: `berthage incidents show ${error.incidentId}`, description: 'shows the evidence' }]),
    // Invalid input gets no hint to retry, since a retry would have the same input.
    ...(error.code === 'INVALID_INPUT' || error.fixes.some(({ command }) => command.includes('runs retry'))
      ? []
      : [{ command: `berthage runs retry ${id}`, description: 'goes on from the finished steps' }]),
  ];
  return `${error.code}: ${plain(error.message, { keepLines: true })}\n${fixLines(fixes)}`;
}

export function warningsView({ warnings }: RunSummary): string {
  return warnings.map((warning) => `Warning: ${plain(warning)}`).join('\n');
}

export function heldView({ id }: RunSummary, steps: readonly StepSummary[]): string {
  const held = steps.filter((step) => step.status === 'held');
  const lines = held.map((step) => {
    const resolve = `berthage runs resolve ${id} ${step.id} --outcome`;
    return `The call to ${plain(step.name)} (key ${plain(step.idempotencyKey)}) was cut off. Say what became of it:\n${fixLines(
      [
        { command: `${resolve} succeeded --result JSON`, description: 'it took effect' },
        { command: `${resolve} not_applied`, description: 'it did not: make it again' },
        { command: `${resolve} failed`, description: 'the workflow gets an error' },
      ],
    )}`;
  });
  return lines.join('\n');
}

export function runView(run: Run, answerText: string, steps: readonly StepSummary[]): string {
  const shortened = (field: string): string => {
    const text = payloadText(answerText, field);
    return text.length > SHOWN_PAYLOAD_LENGTH
      ? `${text.slice(0, SHOWN_PAYLOAD_LENGTH).toWellFormed()}… (--json has all of it)`
      : text;
  };
  const attempts = run.attempts.map((attempt) => [
    String(attempt.number),
    attempt.workerId,
    sizeWithGrowth(attempt),
    status(endOfAttempt(attempt)) + (attempt.charged ? ' (charged)' : ''),
    attempt.ownMemoryMib === null ? '' : `${attempt.ownMemoryMib} MiB`,
    attempt.peakMemoryMib === null ? '' : `${attempt.peakMemoryMib} MiB`,
    took(attempt.startedAt, attempt.endedAt),
  ]);
  const stepRows = steps.map((step) => [
    step.id,
    plain(step.name),
    step.recoveryPolicy ?? (step.childRunId === null ? step.kind : `child ${step.childRunId}`),
    status(step.status),
    step.interruptions > 0 ? String(step.interruptions) : '',
    took(step.startedAt, step.endedAt),
  ]);
  return sections(
    fields({
      Run: `${run.id} (${ago(run.createdAt)})`,
      Workflow: `${plain(run.workflow)} in ${run.environment}`,
      Status: statusView(run) + (run.wakeAt === null ? '' : ` (in ${timeLeft(run.wakeAt)})`),
      Parent: run.parentId,
      Children:
        run.childCount > 0 && `${run.childCount.toLocaleString('en-US')} (berthage runs list --parent ${run.id})`,
      Schedule: run.schedule,
      Tags: plain(run.tags.join(', ')),
      'Concurrency key': run.concurrencyKey && plain(run.concurrencyKey),
      'Retry of': run.retryOf,
      'Retried by': run.retriedBy,
      'Experiment on': run.experimentOn,
      Input: shortened('input'),
      Output: run.status === 'completed' && shortened('output'),
    }),
    warningsView(run),
    attempts.length > 0 && table(['ATTEMPT', 'WORKER', 'SIZE', 'ENDED', 'OWN MEMORY', 'WORKER PEAK', 'TOOK'], attempts),
    stepRows.length > 0 && table(['STEP', 'NAME', 'POLICY', 'STATUS', 'CUT OFF', 'TOOK'], stepRows),
    run.status === 'held' && heldView(run, steps),
    signalLines(run.id, steps).join('\n'),
    errorView(run),
    run.error?.stack && plain(run.error.stack, { keepLines: true }),
  );
}

export function runTable(runs: readonly RunSummary[]): string {
  if (runs.length === 0) return 'No runs.';
  return table(
    ['ID', 'WORKFLOW', 'ENVIRONMENT', 'STATUS', 'CREATED', 'TOOK', 'ERROR', 'WAITING FOR'],
    runs.map((run) => [
      run.id,
      plain(run.workflow),
      run.environment,
      status(run.status),
      ago(run.createdAt),
      took(run.createdAt, run.endedAt),
      run.error?.code ?? '',
      run.waitingFor === null ? '' : formatWaitingFor(run.waitingFor),
    ]),
  );
}
