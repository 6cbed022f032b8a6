import type { Argument, Command, Option } from 'commander';
import { note, type Surface, type Terms } from './compare';

/** Hidden ones too, since saved completion scripts call one. */
export function commandsOf(command: Command, name = command.name()): [string, Command][] {
  return [[name, command], ...command.commands.flatMap((child) => commandsOf(child, `${name} ${child.name()}`))];
}

export function cliSurface(program: Command): Surface {
  const surface: Surface = {};
  for (const [name, command] of commandsOf(program)) {
    const { options, registeredArguments } = command;
    note(surface, name, {
      offers: command.aliases().map((alias) => `is also called ${alias}`),
      demands: [
        ...options.filter(({ mandatory }) => mandatory).map(({ long = '' }) => `requires ${long}`),
        ...registeredArguments.flatMap(({ required }, at) => (required ? `requires argument ${at + 1}` : [])),
      ],
    });
    for (const [at, argument] of registeredArguments.entries())
      note(surface, `${name} argument ${at + 1}`, valueTerms(argument));
    for (const option of options) {
      const place = `${name} ${option.long ?? option.flags}`;
      const { conflictsWith } = option as Option & { conflictsWith: string[] };
      note(surface, place, valueTerms(option));
      note(surface, place, {
        offers: [
          ...(option.short ? [`is also ${option.short}`] : []),
          ...(option.required ? [] : ['stands alone']),
          ...(option.required || option.optional ? ['takes a value'] : []),
        ],
        demands: conflictsWith.map((other) => `conflicts with ${other}`),
      });
    }
  }
  return surface;
}

function valueTerms(taker: Argument | Option): Terms {
  const { argChoices = [], variadic } = taker;
  return {
    offers: [
      ...argChoices.map((choice) => `takes ${choice}`),
      ...(variadic ? ['takes several'] : []),
      ...(taker.defaultValue === undefined ? [] : [`defaults to ${JSON.stringify(taker.defaultValue)}`]),
    ],
    demands: argChoices.length > 0 ? ['takes only listed values'] : [],
  };
}
