import type { Environment } from './environments';
import { formatResources } from './format';
import type { Size } from './sizes';

export interface SizeInEffect {
  /** What the workers have. Where there are none, what they would get. */
  size: Size;
  /** What a rollout is changing it to. */
  changingTo: Size | undefined;
  /** What is set, if no rollout has brought it yet, as after an edit to the catalogue. */
  setTo: Size | undefined;
}

/** Undefined for an environment whose workers Berthage does not run. */
export function sizeInEffect({ size: set, deployedSize, activeSize }: Environment): SizeInEffect | undefined {
  if (set === null) return undefined;
  const deployed = deployedSize ?? set;
  const size = activeSize ?? deployed;
  const ifOther = (one: Size, than: Size): Size | undefined =>
    formatResources(one) === formatResources(than) ? undefined : one;
  const [changingTo, setTo] = [ifOther(deployed, size), ifOther(set, deployed)];
  // A new label needs no rollout.
  return { size: changingTo || setTo ? size : set, changingTo, setTo };
}
