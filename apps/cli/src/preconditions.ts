import { type Command, InvalidArgumentError, Option } from 'commander';

export interface PreconditionOptions {
  expect?: Record<string, unknown>;
  ifAbsent?: true;
}

/** `example` is a condition that suits the command. */
export function withExpect(command: Command, example: string): Command {
  const description = `change nothing unless this field still has this value, such as ${example}; may be repeated`;
  return command.option('--expect <field=value>', description, addCondition);
}

export function withIfAbsent(command: Command): Command {
  return command.addOption(new Option('--if-absent', 'change nothing if it already exists').conflicts('expect'));
}

/** The query parameter for these flags. */
export function preconditionOf({ expect, ifAbsent }: PreconditionOptions): { expect?: string } {
  if (ifAbsent) return { expect: 'null' };
  return expect ? { expect: JSON.stringify(expect) } : {};
}

function addCondition(text: string, earlier: Record<string, unknown> = {}): Record<string, unknown> {
  const [, field, value = ''] = /^(\w+)=(.*)$/s.exec(text) ?? [];
  if (field === undefined) throw new InvalidArgumentError('It must be FIELD=VALUE, with a field that --json shows.');
  return { ...earlier, [field]: jsonOrText(value) };
}

function jsonOrText(value: string): unknown {
  try {
    return JSON.parse(value);
  } catch {
    return value;
  }
}
