import { formatBytes, measureJson, rawMembers } from '@berthage/contracts';
import { Problem } from '@berthage/platform';

export interface PayloadLimits {
  maxPayloadBytes: number;
  maxPayloadDepth: number;
}

/** Checks a payload's size and depth. It does not parse the text, so it is safe before `json` is known to be valid. */
export function checkPayload(field: string, json: string, { maxPayloadBytes, maxPayloadDepth }: PayloadLimits): string {
  if (Buffer.byteLength(json) > maxPayloadBytes) {
    throw new Problem('PAYLOAD_TOO_LARGE', `${field} is larger than the limit of ${formatBytes(maxPayloadBytes)}.`);
  }
  if (json.length > 2 * maxPayloadDepth && measureJson(json, maxPayloadDepth).depth > maxPayloadDepth) {
    throw Problem.invalid({ field, message: `is nested deeper than the limit of ${maxPayloadDepth}` });
  }
  return json;
}

/** A field of a request's body, as the caller wrote it. */
export function payloadField(bodyText: string, field: string, limits: PayloadLimits): string | null {
  const json = rawMembers(bodyText).get(field);
  return json === undefined ? null : checkPayload(field, json, limits);
}

/** JSON text from a worker. It is spliced into answers unparsed, so it has to be proved valid here. */
export function checkWorkerPayload(field: string, json: string | undefined, limits: PayloadLimits): number {
  if (json === undefined) return 0;
  checkPayload(field, json, limits);
  try {
    if (!json.isWellFormed()) throw new SyntaxError();
    JSON.parse(json);
  } catch {
    throw Problem.invalid({ field, message: 'is not JSON text' });
  }
  return json.length;
}
