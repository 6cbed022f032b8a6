import type { MemoryReport } from '@berthage/contracts';
import type { ExitEvidence } from './judge-exit';

/** The SDKs report each second while a worker is above this share of its limit, and not at all below. */
const REPORTED_ABOVE_SHARE = 0.4;
const FULL_SHARE = 0.9;
/** Less than this can be filled between two samples, so a worker that had less to spare may have hit its own ceiling. */
const SURELY_SPARE_MIB = 1024;
const RISING_WITHIN_MS = 2000;
/** A worker that has not been heard for longer may have sent figures that never arrived. */
const CURRENT_FOR_MS = 15_000;

export interface LastFigures {
  limitMib: number;
  /** Whether its SDK reports its memory. */
  isMeasured: boolean;
  silentForMs: number;
  report: Pick<MemoryReport, 'memoryMib' | 'timeline'> | null;
  /** Whether one of its runs has died before at the same point. */
  isRepeated: boolean;
}

/**
 * A container engine says "OOMKilled" whichever limit the kernel killed at, and now and then reports such a kill as a
 * plain exit 137. This corrects the engine's word where the worker's last figures speak against it.
 *
 * One huge allocation can outrun the figures, and then looks like a kill for the node's memory. It happens again at the
 * same point, so a run's second death is taken for its own.
 */
export function weighKill(
  { kernelKill, exitCode, interruption }: Pick<ExitEvidence, 'kernelKill' | 'exitCode' | 'interruption'>,
  { limitMib, isMeasured, silentForMs, report, isRepeated }: LastFigures,
): ExitEvidence['kernelKill'] {
  if (interruption !== undefined || !isMeasured || silentForMs > CURRENT_FOR_MS) return kernelKill;
  const usedMib = Math.max(report?.memoryMib ?? 0, REPORTED_ABOVE_SHARE * limitMib);
  if (kernelKill === 'unknown' && exitCode === 137 && usedMib >= FULL_SHARE * limitMib) return 'own_limit';

  const wasRising = report?.timeline.some(
    ({ agoMs, memoryMib }) => agoMs <= RISING_WITHIN_MS && report.memoryMib - memoryMib > limitMib / 32,
  );
  const hadRoom = limitMib - usedMib >= SURELY_SPARE_MIB && !wasRising;
  return kernelKill === 'own_limit' && hadRoom && !isRepeated ? 'shared_limit' : kernelKill;
}
