import {
  countOf,
  formatSize,
  type Incident,
  type IncidentRetry,
  type IncidentSummary,
  isFixOffered,
  type RetryOptions,
} from '@berthage/contracts';
import type { Command } from 'commander';
import { wholeNumber } from '../arguments';
import { act, type Context } from '../context';
import { ago, fields, fixLines, paint, plain, sections, status, table } from '../terminal/text';
import { autopsyView } from '../views/autopsy';
import { runTable } from '../views/run';
import { addFixCommands, fixProgressView } from './incident-fix';
import { withRetryOptions } from './runs';

export function addIncidentCommands(program: Command): void {
  const group = program.command('incidents').description('see why workers died, and which runs it hit');
  group
    .command('list')
    .description('list incidents, newest first')
    .option('--env <name>', 'only this environment')
    .option('--limit <n>', 'how many', wholeNumber, 20)
    .action(act(list));
  group
    .command('show <id>')
    .description('show what happened, who held the memory, and the fix')
    .action(
      act(async (context, incidentId: string) =>
        context.print(await context.client.send('getIncident', { incidentId }), incidentView),
      ),
    );
  addFixCommands(group);
  withRetryOptions(group.command('retry <id>'))
    .description('retry every run that the incident failed')
    .action(
      act(async (context, incidentId: string, body: RetryOptions) =>
        context.print(await context.client.send('retryIncident', { incidentId, body }), retryView),
      ),
    );
}

async function list(context: Context, { env, limit }: { env?: string; limit: number }): Promise<void> {
  const row = (one: IncidentSummary): string[] => [
    one.id,
    one.environment,
    status(one.verdict),
    one.cause ?? '',
    one.size?.name ?? '',
    String(one.runCount),
    one.culpritRunId ?? '',
    ago(one.createdAt),
    one.status,
  ];
  const answer = await context.client.send('listIncidents', {
    query: { project: await context.projectId(), environment: env, limit },
  });
  context.print(answer, ({ items }) =>
    items.length === 0
      ? 'No incidents.'
      : table(['ID', 'ENVIRONMENT', 'VERDICT', 'CAUSE', 'SIZE', 'RUNS', 'CULPRIT', 'WHEN', 'STATUS'], items.map(row)),
  );
}

function incidentView(incident: Incident): string {
  const { id, deaths, runs, unknownCalls, size } = incident;
  const openIn = (death: Incident['deaths'][number]): string =>
    // A safe step's start is not always on record, but the autopsy has it.
    plain(
      [
        ...new Set([
          ...(death.autopsy?.runs.flatMap(({ stepName }) => stepName ?? []) ?? []),
          ...death.openSteps.map(({ name }) => name),
        ]),
      ]
        .slice(0, 5)
        .join(', '),
    );
  const oneAction = isFixOffered(incident)
    ? [{ command: `berthage incidents fix ${id}`, description: 'applies the fix, and retries the runs that failed' }]
    : [];
  return sections(
    paint('bold', plain(incident.summary)),
    incident.autopsy && autopsyView(incident.autopsy),
    fields({
      Incident: `${id} (${ago(incident.createdAt)})`,
      Environment: incident.environment,
      Status: incident.status,
      Verdict: `${status(incident.verdict)}: ${plain(incident.evidence)}`,
      Cause: incident.cause,
      Size: size && formatSize(size),
      Culprit: incident.culpritRunId,
    }),
    table(
      ['WORKER', 'SIZE', 'VERDICT', 'CAUSE', 'RUNS ON IT', 'OPEN STEPS'],
      deaths.map((death) => [
        death.workerId,
        death.size?.name ?? '',
        status(death.exit.verdict),
        death.cause ?? '',
        String(death.runsOnWorker),
        openIn(death),
      ]),
    ),
    runs.length > 0 &&
      table(
        ['RUN', 'WORKFLOW', 'STATUS', ''],
        runs.map((run) => [
          run.id,
          plain(run.workflow),
          status(run.status),
          [run.culprit && '(culprit)', run.retry && `retried by ${run.retry.id} (${run.retry.status})`]
            .filter(Boolean)
            .join(' '),
        ]),
      ),
    unknownCalls.length > 0 &&
      table(
        ['CALL OF UNKNOWN OUTCOME', 'RUN', 'STEP', 'STATUS', 'KEY'],
        unknownCalls.map((call) => [
          plain(call.name),
          call.runId,
          call.stepId,
          status(call.status),
          plain(call.idempotencyKey),
        ]),
      ),
    incident.fix ? fixProgressView(incident.fix) : incident.remedy && plain(incident.remedy),
    fixLines([...oneAction, ...(incident.fix && oneAction.length === 0 ? [] : incident.fixes)]),
  );
}

function retryView({ runs, skipped }: IncidentRetry): string {
  return sections(
    `Retried ${countOf(runs.length, 'run')}.`,
    runs.length > 0 && runTable(runs),
    skipped.map(({ reason }) => `Skipped: ${plain(reason)}`).join('\n'),
  );
}
