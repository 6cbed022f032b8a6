export const MAX_DELAY_MS = 60_000;

/**
 * How long a run took to end after its last fault, which is the last loss of one of its attempts, or else its submission.
 * A fault to a server stops every run, so the time that those `outages` lasted is left out.
 */
export function delayOf({ createdAt, endedAt, attempts }, outages) {
  const cutOff = attempts.findLast(({ endReason }) => endReason !== 'finished');
  const [from, to] = [Date.parse(cutOff?.endedAt ?? createdAt), Date.parse(endedAt)];
  const overlaps = outages.map((outage) => Math.max(0, Math.min(to, outage.to) - Math.max(from, outage.from)));
  return overlaps.reduce((left, overlap) => left - overlap, to - from);
}
