import type { Argument, Command, Option } from 'commander';
import { commandsOf } from './cli';

/** docs/reference/cli.md: what `--help` says, on one page. */
export function cliReference(program: Command): string {
  const groups = program
    .createHelp()
    .visibleCommands(program)
    .filter((command) => command.name() !== 'help');
  return `${[
    '# CLI reference',
    '<!-- `npm run surface` writes this page from the command tree. -->',
    '[API and CLI conventions](api.md#the-cli) covers signing in, output and exit codes. Every command takes:',
    program.options.map((option) => `- ${describe(option.flags, option)}`).join('\n'),
    ...groups.flatMap((group) => [
      `## ${group.name()}`,
      commandsOf(group, `berthage ${group.name()}`)
        .filter(([, command]) => command.commands.length === 0 || command.options.length > 0)
        .map(([name, command]) => entry(name, command))
        .join('\n'),
    ]),
  ].join('\n\n')}\n`;
}

function entry(name: string, command: Command): string {
  const { registeredArguments, options } = command;
  const usage = (argument: Argument): string => (argument.required ? `<${argument.name()}>` : `[${argument.name()}]`);
  return [
    `- \`${[name, ...registeredArguments.map(usage)].join(' ')}\`: ${command.description()}`,
    ...registeredArguments
      .filter(({ description, argChoices }) => description || argChoices)
      .map((argument) => describe(usage(argument), argument)),
    ...options.filter(({ hidden }) => !hidden).map((option) => describe(option.flags, option)),
  ].join('\n  - ');
}

function describe(usage: string, taker: Argument | Option): string {
  const facts = [
    taker.description,
    taker.argChoices?.map((choice) => `\`${choice}\``).join(', '),
    'mandatory' in taker && taker.mandatory && 'required',
    taker.defaultValue !== undefined &&
      `default ${taker.defaultValueDescription ?? JSON.stringify(taker.defaultValue).replaceAll('"', '`')}`,
  ].filter(Boolean);
  return `\`${usage}\`${facts.length > 0 ? `: ${facts.join('; ')}` : ''}`;
}
