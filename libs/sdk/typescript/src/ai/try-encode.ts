import { ownership } from '../execution/ownership.js';
import { KeepingDates } from '../execution/tagged-json.js';
import { type Encoded, encodeValue } from '../execution/values.js';

/** Inside a step, gives what the journal would hold of a value, or undefined if it would refuse the value. */
export function tryEncode(value: unknown): Encoded | undefined {
  const limits = ownership.getStore()?.execution.limits;
  try {
    return limits && encodeValue('The value', new KeepingDates(value), limits);
  } catch {
    return undefined;
  }
}
