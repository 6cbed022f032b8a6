import { setImmediate as breathe } from 'node:timers/promises';

const MIB = 1024 * 1024;

/** Stands in for a log store: makes up a service's logs, one MiB to a buffer, and holds them all in memory. */
export async function loadLogs(service, mebibytes) {
  const chunks = [];
  while (chunks.length < mebibytes) {
    const chunk = Buffer.alloc(MIB, `${service} INFO request served in 12 ms\n`);
    if (chunks.length % 16 === 0) {
      chunk.write(`${service} ERROR upstream timeout\n`);
      await breathe();
    }
    chunks.push(chunk);
  }
  return chunks;
}

export function countMatches(chunks, pattern) {
  return chunks.filter((chunk) => chunk.includes(pattern)).length;
}
