import { existsSync } from 'node:fs';
import type { Check } from '@berthage/contracts';
import { type Command, Option } from 'commander';
import { act, type Context } from '../context';
import { checkConnection, checkNode } from '../doctor';
import { type LocalOptions, onThisHost, withDataDir } from '../local';
import { defaultDataDir } from '../login';
import { paint, plain, table } from '../terminal/text';

type Options = LocalOptions & { role?: 'all' | 'api' | 'controller' };

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red' } as const;

export function addDoctorCommand(program: Command, version: string): void {
  withDataDir(program.command('doctor'))
    .description("check this host, the server's settings and services, and your login")
    .addOption(new Option('--role <role>', 'check for a server of this role').choices(['all', 'api', 'controller']))
    .action(act((context, options: Options) => doctor(context, options, version)));
}

async function doctor(context: Context, options: Options, version: string): Promise<void> {
  const dataDir = options.dataDir ?? defaultDataDir(context.env);
  const { checks: connection, isRemote } = await checkConnection(
    context.env,
    dataDir,
    version,
    options.dataDir !== undefined,
  );
  // The machine of someone who only uses a server need not be fit to run one.
  const isOnlyClient = isRemote && (options.dataDir ?? options.role) === undefined && !existsSync(dataDir);
  const host = isOnlyClient
    ? []
    : await onThisHost(options, version, (server, place) => server.checkHost(place, options.role ?? 'all'));

  const checks = [checkNode(process.versions.node), ...host, ...connection];
  const healthy = checks.every(({ status }) => status !== 'failed');
  context.print({ body: checks, text: JSON.stringify({ healthy, checks }) }, checkTable);
  if (!healthy) context.markFailed();
}

function checkTable(checks: readonly Check[]): string {
  return table(
    [],
    checks.flatMap(({ name, status, detail, fix }) => [
      [paint(COLOURS[status], status), name.replace('_', ' '), plain(detail)],
      ...(fix === null ? [] : [['', '', `Fix: ${plain(fix)}`]]),
    ]),
  );
}
