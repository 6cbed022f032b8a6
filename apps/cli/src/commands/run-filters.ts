import { type AwaitedKind, runErrorCodes, type RunSelection } from '@berthage/contracts';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { durationMs, fromOf } from '../arguments';

const STATUSES = ['queued', 'running', 'waiting', 'held', 'completed', 'failed', 'cancelled'];

export interface FilterOptions extends Pick<RunSelection, 'status' | 'workflow' | 'errorCode' | 'tag' | 'retried'> {
  env?: string;
  waitingFor?: AwaitedKind;
  parent?: string;
  since?: number;
}

export function withRunFilters(command: Command): Command {
  return command
    .option('--env <name>', 'only this environment')
    .addOption(new Option('--status <status>').choices(STATUSES))
    .addOption(
      new Option('--waiting-for <what>', 'only runs that wait for this').choices(['signal', 'children', 'time']),
    )
    .option('--parent <id>', 'only the children of this run')
    .option('--workflow <name>', 'only runs of this workflow')
    .addOption(new Option('--error-code <code>').choices(runErrorCodes))
    .option('--tag <tag>', 'only runs with this tag', oneTag)
    .option('--retried', 'only runs that have a retry')
    .option('--no-retried', 'only runs that have none')
    .option('--since <time>', 'only runs made within this time, such as 2h or 7d', durationMs);
}

/**
 * Refuses a second `--tag`. Commander would keep only the last, and a cancel would then reach more runs than were
 * meant.
 */
function oneTag(tag: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError('Runs can be filtered by one tag at a time.');
  return tag;
}

export function selectionOf(options: FilterOptions): RunSelection {
  const { env, status, waitingFor, parent, workflow, errorCode, tag, retried } = options;
  const from = fromOf(options);
  return { environment: env, status, waitingFor, parentId: parent, workflow, errorCode, tag, retried, from };
}
