import { InputError, mibOf, parseQuantity } from '@berthage/contracts';
import { linesOf, type PeakFile, type PeakOptions, quoted, someOf } from './pasted';

export const SNAPSHOT_WARNING =
  'This is a snapshot, and a snapshot hides the tail: the highest peak of a week can be several times the highest here. Prefer max_over_time(container_memory_working_set_bytes[7d]).';

const HEADER = /^\s*(?:[a-z]+\s+){1,3}CPU\(cores\)\s.*MEMORY\(bytes\)/i;
/** A row has up to three names, the CPU and the memory. Output with no header is recognized by this shape alone. */
const ROW = /^\s*((?:[a-z\d][\w.-]*\s+){1,3})\d+m\s+(\d+[KMG]i)(?:\s+(?:\d+[KMG]i|<unknown>))?\s*$/i;

export function isKubectlTop(head: string): boolean {
  return linesOf(head).some((line) => HEADER.test(line) || ROW.test(line));
}

export function readKubectlTop(text: string, { container }: PeakOptions): PeakFile {
  const peaksMib: number[] = [];
  const names = new Set<string>();
  for (const [at, line] of linesOf(text).entries()) {
    if (HEADER.test(line) && /CPU ?\(?%/i.test(line))
      throw new InputError('It is the output of "kubectl top node". Give that of "kubectl top pod".');
    const [, leading = '', memory = ''] = ROW.exec(line) ?? [];
    const quantity = parseQuantity(memory.replace(/.i$/i, (unit) => `${unit.charAt(0).toUpperCase()}i`));
    if (quantity === undefined) {
      // The line of --sum starts with its CPU, and has no name.
      if (/^\s*[a-z\d]\S*\s+(\S+\s+)*?\d+m(\s|$)/i.test(line) && !/\bkubectl\b/.test(line))
        throw new InputError(`Line ${at + 1} has no memory that can be read: ${quoted(line.trim())}.`);
      continue;
    }
    const name = leading.trim().split(/\s+/).at(-1) ?? '';
    names.add(name);
    if (name !== 'POD' && (container ?? name) === name) peaksMib.push(mibOf(quantity));
  }
  if (peaksMib.length === 0 && names.size > 0)
    throw new InputError(`It has no container ${quoted(container ?? '')}. It has ${someOf([...names])}.`);
  return { source: 'kubectl_top', peaksMib, warnings: [SNAPSHOT_WARNING] };
}
