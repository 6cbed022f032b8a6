import { parse } from 'shell-quote';
import { expect, test } from 'vitest';
import { buildProgram } from '../../apps/cli/src/program';
import { commandsIn, pages } from './pages';

const program = buildProgram('');

/** The first subcommand or flag that the CLI does not have. `words` are those after `berthage`. */
function unknownWord(words) {
  let command = program;
  for (const word of words) {
    if (typeof word !== 'string') return undefined;
    if (word.startsWith('--')) {
      const options = [...command.createHelp().visibleOptions(command), ...program.options];
      if (!options.some(({ long }) => long === word.split('=')[0])) return word;
    } else if (command.commands.length > 0 && /^[a-z]/.test(word)) {
      const subcommand = command.commands.find((each) => each.name() === word);
      if (subcommand === undefined && command.registeredArguments.length === 0) return word;
      command = subcommand ?? command;
    }
  }
  return undefined;
}

test('every command that a page shows has only subcommands and flags that exist', () => {
  const shown = pages
    .filter(({ path }) => path !== 'docs/reference/cli.md')
    .flatMap(({ path, blocks, prose }) => {
      const inline = [...prose.matchAll(/`(berthage [^`]+)`/g)].map(([, command]) => command);
      const lines = [...blocks.flatMap(commandsIn).map(({ command }) => command), ...inline];
      return lines.flatMap((line) => {
        const args = /(?:^|[(|&] ?|=\S+ )berthage ([^]*)/.exec(line)?.[1];
        return args === undefined ? [] : [{ path, line, unknown: unknownWord(parse(args)) }];
      });
    });
  expect(shown.length).toBeGreaterThan(100);
  expect(shown.filter(({ unknown }) => unknown !== undefined)).toEqual([]);
  expect([unknownWord(['runs', 'lsit']), unknownWord(['runs', 'list', '--tags'])]).toEqual(['lsit', '--tags']);
});
