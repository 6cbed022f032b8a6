import type { z } from 'zod';
import type { FieldError } from './common';

const SIZE_FIELD = /^(worker[-_]?size|size|machine|resources|cpus?(millis)?|memory(mib)?)$/i;
const SIZE_ELSEWHERE = 'a size is set on the environment, never on a deploy: use berthage worker-size set NAME --env E';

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
    const isMissing = issue.code === 'invalid_type' && issue.message.endsWith('received undefined');
    return { field: fieldAt(), message: isMissing ? 'is required' : issue.message };
  });
}

export function describeFieldErrors(errors: readonly FieldError[]): string {
  return errors.map(({ field, message }) => (field === '' ? message : `${field}: ${message}`)).join('; ');
}
