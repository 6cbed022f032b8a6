import { setTimeout as pause } from 'node:timers/promises';
import type { Client } from '@berthage/client';
import { countOf, type FixProgress, type FixReport, type FixRequest } from '@berthage/contracts';
import type { Command } from 'commander';
import { act, type Context } from '../context';
import type { Progress } from '../terminal/progress';
import { fixLines, paint, plain, sections, status, table } from '../terminal/text';
import { setupView } from '../views/sizes';

const POLL_MS = 400;

interface FixOptions extends FixRequest {
  yes?: boolean;
  dryRun?: boolean;
  wait: boolean;
}

export function addFixCommands(group: Command): void {
  group
    .command('fix <id>')
    .description('apply the fix, and retry the failed runs once it has rolled out')
    .option('--size <name>', 'set this size, in place of the fix that is offered')
    .option('--repeat-unknown', 'make a call of unknown outcome again', false)
    .option('-y, --yes', 'do not ask')
    .option('--dry-run', 'show the preview, and change nothing')
    .option('--no-wait', 'return at once; the server goes on by itself')
    .action(act(fix));
  group
    .command('close <id>')
    .description('close an incident whose runs need no retry')
    .action(
      act(async (context, incidentId: string) =>
        context.print(await context.client.send('closeIncident', { incidentId }), () => `${incidentId} is closed.`),
      ),
    );
}

async function fix(context: Context, incidentId: string, options: FixOptions): Promise<void> {
  const { client } = context;
  const request = { incidentId, body: { size: options.size, repeatUnknown: options.repeatUnknown } };
  const preview = await client.send('fixIncident', { ...request, query: { dryRun: true } });
  const view = (report: FixReport): string => previewView(incidentId, report);
  if (options.dryRun) return context.print(preview, view);
  if (!(context.isJson && options.yes)) context.say(`${view(preview.body)}\n`);
  await context.confirm('Go ahead?', options.yes);

  const applied = await client.send('fixIncident', { ...request, ifMatch: preview.etag });
  if (!options.wait) return context.print(applied, () => `To see how far it is: berthage incidents show ${incidentId}`);
  const progress = await context.withProgress((shown) => waitForFix(client, incidentId, shown));
  const body = { ...applied.body, progress };
  const didNothing = progress.status === 'completed' && body.change === null && body.runIds.length === 0;
  context.print({ body, text: JSON.stringify(body) }, () =>
    didNothing ? 'No setting was changed, and no further run was retried.' : fixProgressView(progress),
  );
  if (progress.status !== 'completed') context.markFailed();
}

/** Waits until the fix has ended, or all that is left are held runs, which take somebody to settle. */
async function waitForFix(client: Client, incidentId: string, progress: Progress): Promise<FixProgress> {
  for (;;) {
    const { fix } = await client.call('getIncident', { incidentId });
    if (fix === null) throw new Error(`${incidentId} has no fix.`);
    const going = fix.retries.filter(({ status }) => status === 'queued' || status === 'running');
    if (fix.status !== 'rolling_out' && (fix.status !== 'retrying' || going.length === 0)) return fix;
    progress.update(
      fix.status === 'rolling_out' ? 'Waiting for the rollout' : `Retrying ${countOf(going.length, 'run')}`,
    );
    await pause(POLL_MS);
  }
}

function previewView(incidentId: string, report: FixReport): string {
  const { summary, change, waitsForRollout, runIds, unknownCalls, skipped } = report;
  const when = waitsForRollout ? ' once the rollout has ended' : '';
  const repeated = unknownCalls.filter(({ runId }) => runIds.includes(runId));
  const repeat = `berthage incidents fix ${incidentId} --repeat-unknown`;
  return sections(
    paint('bold', plain(summary)),
    change && setupView(change),
    runIds.length > 0 ? `${countOf(runIds.length, 'failed run')} will be retried${when}.` : 'No run will be retried.',
    repeated
      .map(({ runId, name }) => `${paint('yellow', 'Warning:')} ${runId} will call ${plain(name)} again.`)
      .join('\n'),
    skippedLines(skipped),
    repeated.length < unknownCalls.length &&
      fixLines([{ command: repeat, description: 'makes those calls again, with the same idempotency keys' }]),
  );
}

export function fixProgressView({ status: stage, deploymentId, error, retries, skipped }: FixProgress): string {
  const headlines: Record<FixProgress['status'], string> = {
    rolling_out: `The fix is waiting for ${deploymentId === null ? 'new workers' : `the rollout ${deploymentId}`}.`,
    retrying: 'The fix is applied, and its retries have yet to end.',
    completed: `The fix is applied${retries.length > 0 ? `, and ${countOf(retries.length, 'retried run')} completed` : ''}.`,
    failed: `The fix failed. ${plain(error ?? '')}`,
  };
  return sections(
    headlines[stage],
    retries.length > 0 &&
      table(
        ['FAILED RUN', 'RETRY', 'STATUS'],
        retries.map((retry) => [retry.retryOf, retry.id, status(retry.status)]),
      ),
    skippedLines(skipped),
  );
}

function skippedLines(skipped: FixProgress['skipped']): string {
  return skipped.map(({ runId, reason }) => `${runId} is not retried. ${plain(reason)}`).join('\n');
}
