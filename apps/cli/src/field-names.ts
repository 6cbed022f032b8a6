import type { Command } from 'commander';

/** The fields whose flag or argument is not simply their name without its unit. */
const RENAMED: Record<string, string> = {
  claims: 'claim',
  environment: 'env',
  expiresAt: 'expiresIn',
  maxSize: 'size',
  slug: 'name',
  tags: 'tag',
};

/** What the user typed for a field of the API: a flag of this command, or one of its arguments. */
export function typedNameOf(command: Command | undefined, field: string): string | undefined {
  const names = [field, field.replace(/(Ms|Mib|Millis)$/, ''), RENAMED[field]];
  const option = command?.options.find((one) => names.includes(one.attributeName()));
  return option?.long ?? command?.registeredArguments.map((one) => one.name()).find((name) => names.includes(name));
}
