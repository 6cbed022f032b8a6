import type { InputSchema } from '../definitions.js';

const MAX_FIELDS_SHOWN = 20;
const MAX_FIELD_LENGTH = 300;

export class InvalidInput extends Error {}

/** Gives the schema's output, or throws an error that names each field at fault. */
export async function parseInput(workflow: string, schema: InputSchema, input: unknown): Promise<unknown> {
  const result = await schema['~standard'].validate(input);
  if (!result.issues) return result.value;
  const fields = result.issues.slice(0, MAX_FIELDS_SHOWN).map(({ message, path = [] }) => {
    const field = Array.from(path, (part) => String(typeof part === 'object' ? part.key : part)).join('.');
    return (field ? `${field}: ${message}` : message).slice(0, MAX_FIELD_LENGTH);
  });
  if (result.issues.length > fields.length) fields.push(`and ${result.issues.length - fields.length} more`);
  throw new InvalidInput(
    `The input of ${workflow} is not valid: ${fields.join('; ')}`.toWellFormed().replaceAll('\0', ''),
  );
}
