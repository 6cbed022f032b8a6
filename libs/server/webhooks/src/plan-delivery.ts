const MAX_TRIES = 10;
const MAX_DELAY_MS = 12 * 3_600_000;
const GONE = 410;

export type DeliveryPlan = { status: 'delivered' | 'failed' } | { status: 'pending'; delayMs: number };

/** From a first delay of 5 s, the waits are 5 s, 25 s, 2 min, 10 min, 52 min, 4 h and three times 12 h, each up to a tenth longer. */
export function planDelivery(
  responseStatus: number | null,
  tries: number,
  firstDelayMs: number,
  random: number,
): DeliveryPlan {
  if (responseStatus !== null && responseStatus >= 200 && responseStatus < 300) return { status: 'delivered' };
  if (responseStatus === GONE || tries >= MAX_TRIES) return { status: 'failed' };
  const delayMs = Math.min(MAX_DELAY_MS, firstDelayMs * 5 ** (tries - 1));
  return { status: 'pending', delayMs: Math.round(delayMs * (1 + random / 10)) };
}
