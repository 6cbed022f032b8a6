import type { StepKind } from '@berthage/contracts';

/** A wait runs no code, and the server decides its outcome. */
export function isWait({ kind }: { kind: StepKind }): boolean {
  return kind !== 'step' && kind !== 'tool';
}
