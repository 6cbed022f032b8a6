import { isDeepStrictEqual } from 'node:util';
import { describeFieldErrors, type FieldError } from '@berthage/contracts';
import { Problem } from '@berthage/platform';
import type { Caller } from './caller';

/**
 * Refuses a change whose caller expects the thing to be other than it is. Only the fields that the caller names are
 * compared, so two people can change different settings of one thing at once. Call it under the lock of the change.
 *
 * `present` is the thing as the API shows it, or null if there is none. `name` is what a sentence would call it.
 */
export function requireAsExpected({ expected }: Pick<Caller, 'expected'>, name: string, present: object | null): void {
  if (expected === undefined) return;
  if (expected === null || present === null) {
    if (expected === present) return;
    const state = present ? 'already exists' : 'no longer exists';
    throw new Problem('PRECONDITION_FAILED', `Nothing was changed, because ${name} ${state}.`);
  }

  const fields = new Map<string, unknown>(Object.entries(present));
  const errors = Object.entries(expected).flatMap(([field, seen]): FieldError[] => {
    if (!fields.has(field)) {
      const message = `${JSON.stringify(field.slice(0, 100))} is not one of the fields ${[...fields.keys()].join(', ')}`;
      throw Problem.invalid({ field: 'expect', message });
    }
    const value = fields.get(field) ?? null;
    return isDeepStrictEqual(value, seen) ? [] : [{ field, message: `is now ${shown(value)}, not ${shown(seen)}` }];
  });
  if (errors.length === 0) return;
  const detail = `Nothing was changed, because ${name} has changed in the meantime (${describeFieldErrors(errors)}).`;
  throw new Problem('PRECONDITION_FAILED', detail, { errors });
}

function shown(value: unknown): string {
  if (value === null) return 'unset';
  // A setting such as {"maxSize": "small-2x"} reads best as its one value.
  const [only, ...others] = (typeof value === 'object' ? Object.values(value) : [value]) as unknown[];
  return JSON.stringify(only !== undefined && others.length === 0 ? only : value).slice(0, 200);
}
