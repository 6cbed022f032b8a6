import type { Command, Option } from 'commander';

export interface Candidate {
  value: string;
  description: string;
}

/** What the last of `words` could become. It asks no server, so it is quick and works when signed out. */
export function complete(program: Command, words: readonly string[]): Candidate[] {
  let command = program;
  let position = 0;
  let awaitsValue: Option | undefined;
  // Bash makes three words of --flag=value.
  for (const word of words.slice(0, -1).filter((typed) => typed !== '=')) {
    const child = position === 0 ? childrenOf(command).find((candidate) => candidate.name() === word) : undefined;
    if (awaitsValue) awaitsValue = undefined;
    else if (/^-./.test(word))
      awaitsValue = optionsOf(command).find((option) => option.required && isNamed(option, word));
    else if (child) command = child;
    else position++;
  }

  const last = words.at(-1) ?? '';
  const current = last === '=' ? '' : last;
  const flag = /^(--[\w-]+)=/.exec(current)?.[1];
  const candidates = (): Candidate[] => {
    if (awaitsValue) return choices(awaitsValue.argChoices);
    if (flag) return choices(optionsOf(command).find((option) => isNamed(option, flag))?.argChoices, `${flag}=`);
    if (current.startsWith('-'))
      return optionsOf(command).map(({ long = '', description }) => ({ value: long, description }));
    const children = position === 0 ? childrenOf(command) : [];
    return [
      ...children.map((child) => ({ value: child.name(), description: child.description() })),
      ...choices(command.registeredArguments[position]?.argChoices),
    ];
  };
  return candidates().filter(({ value }) => value.startsWith(current));
}

const isNamed = ({ long, short }: Option, word: string): boolean => word === long || word === short;

function choices(values: readonly string[] = [], prefix = ''): Candidate[] {
  return values.map((value) => ({ value: prefix + value, description: '' }));
}

function childrenOf(command: Command): Command[] {
  return command.createHelp().visibleCommands(command);
}

function optionsOf(command: Command): Option[] {
  const help = command.createHelp();
  return [...help.visibleOptions(command), ...help.visibleGlobalOptions(command)];
}
