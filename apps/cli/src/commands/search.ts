import type { Match, Matches } from '@berthage/contracts';
import type { Command } from 'commander';
import { act, type Context } from '../context';
import { plain, sections, status, table } from '../terminal/text';

export function addSearchCommand(program: Command): void {
  program
    .command('search <text>')
    .description('find an id, a tag or a workflow in all your projects; exit 1 if nothing matches')
    .action(act(search));
}

async function search(context: Context, text: string): Promise<void> {
  const firstIn = context.options.project === undefined ? undefined : await context.projectId();
  const answer = await context.client.send('search', { query: { text, firstIn } });
  context.print(answer, (matches) => view(matches, text));
  if (answer.body.items.length === 0) context.markFailed();
}

function view({ items, isPartial }: Matches, text: string): string {
  const rows = items.map((match) => [
    match.kind,
    plain([match.id, match.name].filter(Boolean).join(' ')),
    status(match.status ?? ''),
    `${match.org}/${match.project} ${match.environment ?? ''}`,
  ]);
  const [best] = items;
  return sections(
    best ? table(['KIND', 'MATCH', 'STATUS', 'IN'], rows) : `Nothing that you can see matches "${plain(text)}".`,
    best && `To see ${items.length > 1 ? 'the first' : 'it'}: berthage ${plain(commandFor(best))}`,
    isPartial && 'Tags and workflows were looked for in only 50 projects. Pass --project to include another.',
  );
}

const quoted = (word: string): string =>
  /^[\w:./@][\w:./@=-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function commandFor(match: Match): string {
  const [id, name, belongsTo] = [match.id ?? '', quoted(match.name ?? ''), match.belongsTo ?? ''];
  const project = `--project ${match.org}/${match.project}`;
  return {
    run: `runs show ${id}`,
    deployment: `deployment status ${id}`,
    incident: `incidents show ${id}`,
    worker: `logs --worker ${id} --env ${match.environment ?? ''} ${project}`,
    artifact: belongsTo === '' ? `deployment list ${project}` : `deployment status ${belongsTo}`,
    environment: `env list ${project}`,
    project: `env list ${project}`,
    webhook: `webhook deliveries ${id} ${project}`,
    delivery: `webhook deliveries ${belongsTo} ${project}`,
    tag: `runs list --tag ${name} ${project}`,
    workflow: `runs list --workflow ${name} ${project}`,
  }[match.kind];
}
