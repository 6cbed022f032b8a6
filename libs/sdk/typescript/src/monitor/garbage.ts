import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

type Collect = (options?: { type: 'minor' }) => void;
let collect: Collect | undefined;

/** `minor` collects only the young generation, which is quick however large the heap is. */
export function collectGarbage(type: 'minor' | 'major'): void {
  if (collect === undefined) {
    // V8 gives the function to contexts that are made while the flag is set.
    setFlagsFromString('--expose-gc');
    collect = runInNewContext('gc') as Collect;
    if (globalThis.gc === undefined) setFlagsFromString('--no-expose-gc');
  }
  // Node 20 takes any options to mean a minor collection.
  if (type === 'minor') collect({ type });
  else collect();
}

/**
 * V8 notes where the objects that survive a collection were allocated, and from then on keeps all from that place until a full one.
 * The collections that measuring forces would mislead it into doing so with every run's objects.
 */
export function disablePretenuring(): void {
  setFlagsFromString('--no-allocation-site-pretenuring');
}
