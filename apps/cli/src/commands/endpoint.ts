import { formatDuration, type ServerlessEndpoint } from '@berthage/contracts';
import type { Command } from 'commander';
import { durationMs } from '../arguments';
import { act, type Context } from '../context';
import { ago, fields, plain, sections } from '../terminal/text';

interface Options {
  env: string;
  timeout?: number;
  rotateSecret?: boolean;
}

export function addEndpointCommands(environments: Command): void {
  const group = environments.command('endpoint').description("where a serverless environment's runs are sent");
  const command = (usage: string, description: string): Command =>
    group.command(usage).description(description).requiredOption('--env <name>', 'the environment');
  const targetOf = async (
    context: Context,
    { env }: Options,
  ): Promise<Record<'projectId' | 'environment', string>> => ({
    projectId: await context.projectId(),
    environment: env,
  });

  command('show', 'show it, and why its latest call failed').action(
    act(async (context, options: Options) =>
      context.print(await context.client.send('getEndpoint', await targetOf(context, options)), endpointView),
    ),
  );
  command('set <url>', 'set it; the first time, print its signing secret')
    .option('--timeout <time>', "how long one call may last: the platform's limit, or less", durationMs)
    .option('--rotate-secret', 'replace the signing secret')
    .action(
      act(async (context, url: string, options: Options) => {
        const body = { url, timeoutMs: options.timeout, rotateSecret: options.rotateSecret };
        context.print(
          await context.client.send('setEndpoint', { ...(await targetOf(context, options)), body }),
          endpointView,
        );
      }),
    );
  command('clear', 'stop calling it, and forget its secret; runs wait').action(
    act(async (context, options: Options) =>
      context.print(
        await context.client.send('clearEndpoint', await targetOf(context, options)),
        () => `${options.env} has no endpoint.`,
      ),
    ),
  );
}

function endpointView({ url, timeoutMs, signingSecret, lastFailure }: ServerlessEndpoint): string {
  return sections(
    fields({
      URL: plain(url),
      Timeout: formatDuration(timeoutMs),
      'Last failure': lastFailure && `${ago(lastFailure.at)}, ${plain(lastFailure.evidence)}`,
    }),
    signingSecret &&
      `Give the handler this variable. It is shown only now:\n  BERTHAGE_SIGNING_SECRET=${signingSecret}`,
  );
}
