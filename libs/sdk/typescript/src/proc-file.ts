import { readFileSync } from 'node:fs';

export function readProcFile(pid: number, name: string): string {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'latin1');
  } catch {
    // The process has ended, or is another user's.
    return '';
  }
}
