import { Argument, type Command } from 'commander';
import { complete } from '../completion/complete';
import { SCRIPTS } from '../completion/scripts';
import { act } from '../context';

export function addCompletionCommand(program: Command): void {
  program
    .command('completion')
    .description("print a shell's completion script, whose first line says how to load it")
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)))
    .action(act(({ console }, shell: keyof typeof SCRIPTS) => console.log(SCRIPTS[shell])));

  // The completion scripts call this command, so that a saved script still fits after an upgrade.
  program
    .command('__complete', { hidden: true })
    .argument('[words...]')
    .action(
      act(({ console }, words: string[]) => {
        for (const { value, description } of complete(program, words)) console.log(`${value}\t${description}`);
      }),
    );
}
