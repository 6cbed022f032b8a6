import type { Answer } from '@berthage/client';
import { countOf, type Secret, type SecretChange } from '@berthage/contracts';
import type { Command } from 'commander';
import { readText } from '../arguments';
import { act, type Context } from '../context';
import { UsageFailure } from '../failure';
import { preconditionOf, type PreconditionOptions, withExpect, withIfAbsent } from '../preconditions';
import { readPrivate } from '../private-input';
import { ago, indent, sections, table } from '../terminal/text';

interface Options extends PreconditionOptions {
  env?: string;
  restart: boolean;
}

export function addSecretCommands(program: Command): void {
  const group = program.command('secret').description('manage the variables that workers get');
  const command = (usage: string, description: string): Command =>
    group.command(usage).description(description).option('--env <name>', 'default: the whole project');
  const changing = (usage: string, description: string): Command =>
    withExpect(command(usage, description), 'updatedAt=TIME').option(
      '--no-restart',
      'leave running workers as they are',
    );

  command('list', 'list the names of secrets').action(
    act(async (context, { env }: Options) => {
      const projectId = await context.projectId();
      const secrets = await (env === undefined
        ? context.client.all('listProjectSecrets', { projectId })
        : context.client.all('listEnvironmentSecrets', { projectId, environment: env }));
      context.printAll(secrets, secretTable);
    }),
  );
  withIfAbsent(changing('set <name>', 'set a secret to what is on standard input, and replace the workers'))
    .allowExcessArguments()
    .action(act(set));
  withIfAbsent(
    changing('import <file>', 'set all the secrets in a .env file (- is standard input), and replace the workers once'),
  ).action(act(importFile));
  changing('delete <name>', 'delete a secret, and replace the workers').action(
    act(async (context, name: string, { env, restart, ...options }: Options) => {
      const request = { projectId: await context.projectId(), name, query: { restart, ...preconditionOf(options) } };
      const answer = await (env === undefined
        ? context.client.send('deleteProjectSecret', request)
        : context.client.send('deleteEnvironmentSecret', { ...request, environment: env }));
      report(context, answer, 'deleted');
    }),
  );
}

async function set(
  context: Context,
  name: string,
  { env, restart, ...options }: Options,
  command: Command,
): Promise<void> {
  // Refused here, so that a value which was typed in the wrong place goes into no URL and no message.
  if (command.args.length > 1 || !/^[A-Za-z_]\w*$/.test(name)) {
    throw new UsageFailure(
      'Give only a name of letters, digits and underscores. The value is read from standard input, which keeps it out of your shell’s history.',
    );
  }
  const projectId = await context.projectId();
  const request = {
    projectId,
    name,
    query: { restart, ...preconditionOf(options) },
    body: { value: await readPrivate(context.invocation, `Value of ${name}`) },
  };
  const answer = await (env === undefined
    ? context.client.send('setProjectSecret', request)
    : context.client.send('setEnvironmentSecret', { ...request, environment: env }));
  report(context, answer, 'set');
}

async function importFile(context: Context, file: string, { env, restart, ...options }: Options): Promise<void> {
  const source = file === '-' ? 'standard input' : file;
  const { secretsIn } = await import('../secrets-file');
  const secrets = secretsIn(await readText(context.invocation, file), source);

  const request = {
    projectId: await context.projectId(),
    query: { restart, ...preconditionOf(options) },
    body: { secrets },
  };
  const answer = await (env === undefined
    ? context.client.send('importProjectSecrets', request)
    : context.client.send('importEnvironmentSecrets', { ...request, environment: env }));
  context.print(answer, ({ names, environment, changes }) =>
    sections(
      `Set ${countOf(names.length, 'secret')} for ${environment ?? 'the project'}:\n${indent(names.join('\n'))}`,
      rolloutsView(changes),
    ),
  );
}

function report(context: Context, answer: Answer<SecretChange>, done: string): void {
  context.print(answer, ({ name, environment, changes }) =>
    sections(`${name} is ${done} for ${environment ?? 'the project'}.`, rolloutsView(changes)),
  );
}

function rolloutsView(changes: SecretChange['changes']): string | false {
  const watch = changes.map(({ deploymentId }) => `berthage deploy status ${deploymentId ?? ''} --watch`);
  return watch.length > 0 && `Workers are being replaced:\n${indent(watch.join('\n'))}`;
}

function secretTable(secrets: readonly Secret[]): string {
  if (secrets.length === 0) return 'No secrets. "berthage secret set NAME" sets one.';
  return table(
    ['NAME', 'SET ON', 'UPDATED'],
    secrets.map(({ name, environment, updatedAt }) => [name, environment ?? 'project', ago(updatedAt)]),
  );
}
