import type { OperationName } from '@berthage/contracts';
import type { Settings } from '../settings';

const KIB = 1024;
const MIB = KIB * KIB;
/** The SDKs' largest write has about 40,000. */
const MAX_BODY_VALUES = 250_000;
const PRESUMED_ITEM_BYTES = 16 * KIB;

const CARRY_PAYLOADS = new Set<OperationName>([
  'submitRun',
  'submitRunBatch',
  'setSchedule',
  'startExperiment',
  'resolveStep',
  'signalRun',
]);

export function maxBodyBytes(name: OperationName, { maxPayloadBytes }: Settings): number {
  // A step can bring an input and a result, each doubled by escaping, on top of a full batch of smaller ones.
  if (name === 'workerRecord' || name === 'workerEmit') return 4 * maxPayloadBytes + 8 * MIB;
  return CARRY_PAYLOADS.has(name) ? maxPayloadBytes + 64 * KIB : MIB;
}

/** A payload may have as many values as fit its size. */
export function maxBodyValues(name: OperationName): number {
  return CARRY_PAYLOADS.has(name) ? Infinity : MAX_BODY_VALUES;
}

/**
 * The memory to reserve before a route reads something that may be large. A run is not here, because its size is read
 * first. Undefined if the answer is always small, and 0 for a long poll, which must hold nothing while it waits.
 */
export function presumedAnswerBytes(
  name: OperationName,
  { limit }: { limit?: number },
  { maxPayloadBytes }: Settings,
): number | undefined {
  if (name === 'workerClaim' || name === 'workerOutcomes') return 0;
  if (name === 'getStep') return 2 * maxPayloadBytes;
  if (name === 'workerJournal' || name === 'getSchedule' || name === 'getIncident') return maxPayloadBytes + MIB;
  return limit && limit * PRESUMED_ITEM_BYTES;
}
