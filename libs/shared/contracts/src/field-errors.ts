import type { z } from 'zod';
import type { FieldError, ProblemDetails } from './common';
import { countOf, formatCpu } from './format';

const SIZE_FIELD = /^(worker[-_]?size|size|machine|resources|cpus?(millis)?|memory(mib)?)$/i;
const SIZE_ELSEWHERE = 'a size is set on the environment, never on a deploy: use berthage worker-size set NAME --env E';

/** A message that a schema gives itself is kept. */
const ZODS_OWN_WORDS = /^(Too small|Too big|Invalid)\b/;
const TYPES: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'an object',
  record: 'an object',
};
const FORMATS: Record<string, string> = {
  url: 'must be a URL, such as https://example.com/path',
  datetime: 'must be a time with its zone, such as 2030-01-31T09:00:00Z',
};

/** Turns a schema's complaints into one line per field. With `isDeploy`, a field that looks like a size says where sizes go. */
export function fieldErrors(error: z.ZodError, { isDeploy = false } = {}): FieldError[] {
  return error.issues.slice(0, 20).flatMap((issue) => {
    const fieldAt = (...more: string[]): string => [...issue.path, ...more].map(String).join('.').slice(0, 200);
    if (issue.code === 'unrecognized_keys') {
      return issue.keys.slice(0, 20).map((key) => ({
        field: fieldAt(key),
        message: isDeploy && SIZE_FIELD.test(key) ? SIZE_ELSEWHERE : 'is not a known field',
      }));
    }
    return { field: fieldAt(), message: ZODS_OWN_WORDS.test(issue.message) ? plainWords(issue) : issue.message };
  });
}

/** What the value must be, as the rest of a sentence that begins with the field's name. */
function plainWords(issue: z.core.$ZodIssue): string {
  switch (issue.code) {
    case 'invalid_type':
      if (issue.message.endsWith('received undefined')) return 'is required';
      return `must be ${TYPES[issue.expected] ?? `of the type ${issue.expected}`}`;
    case 'too_small':
      if (issue.minimum === 1 && issue.origin === 'string') return 'must not be empty';
      if (issue.minimum === 1 && issue.origin === 'array') return 'needs at least one';
      return boundOf(issue, issue.inclusive ? 'at least' : 'more than', Number(issue.minimum));
    case 'too_big':
      return boundOf(issue, issue.inclusive ? 'at most' : 'less than', Number(issue.maximum));
    case 'invalid_value':
      return `must be ${issue.values.length > 1 ? 'one of ' : ''}${issue.values.map(String).join(', ')}`;
    case 'invalid_format':
      return FORMATS[issue.format] ?? issue.message;
    default:
      return issue.message;
  }
}

function boundOf({ origin, path }: { origin: string; path: PropertyKey[] }, relation: string, bound: number): string {
  if (origin === 'string') return `must have ${relation} ${countOf(bound, 'character')}`;
  if (origin === 'array') return `must have ${relation} ${countOf(bound, 'item')}`;
  // A form or a flag may take another unit than the field does, so the bound names its own.
  const field = String(path.at(-1));
  if (/cpuMillis$/i.test(field)) return `must be ${relation} ${formatCpu(bound)}`;
  const unit = field.endsWith('Mib') ? ' MiB' : field.endsWith('Ms') ? ' ms' : '';
  return `must be ${relation} ${bound}${unit}`;
}

/** `nameOf` gives what the reader calls a field, such as a form's label or a flag, where it has another name than the API's. */
export function describeFieldErrors(
  errors: readonly FieldError[],
  nameOf: (field: string) => string | undefined = () => undefined,
): string {
  const lines = errors.map(({ field, message }) => {
    // A message may speak of another field, as in "is above maxReplicas".
    const words = message.replace(/\b[a-z]+[A-Z]\w+/g, (other) => nameOf(other) ?? other);
    return field === '' ? words : `${nameOf(field) ?? nameOf(field.replace(/\..*/s, '')) ?? field}: ${words}`;
  });
  return lines.join('; ');
}

/** A refusal's detail, with its fields under the reader's names for them. */
export function detailFor(
  { detail, errors }: Pick<ProblemDetails, 'detail' | 'errors'>,
  nameOf: (field: string) => string | undefined,
): string {
  return errors?.length
    ? detail.replace(describeFieldErrors(errors), () => describeFieldErrors(errors, nameOf))
    : detail;
}
