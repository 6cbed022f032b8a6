interface Figures {
  cpuMillis: number;
  memoryMib: number;
}

/** Memory is shown in GB of 1024 MiB, or in MiB where two decimals would not be exact. */
export function formatMemory(memoryMib: number): string {
  return memoryMib % 256 === 0 ? `${memoryMib / 1024} GB` : `${memoryMib} MiB`;
}

/** A measured amount, with no more digits than an estimate deserves. */
export function formatHeld(memoryMib: number): string {
  if (memoryMib >= 1024) return `${Number((memoryMib / 1024).toFixed(1))} GB`;
  return `${memoryMib >= 10 ? Math.round(memoryMib) : Number(memoryMib.toPrecision(2))} MiB`;
}

export function formatSite({ file, line }: { file: string; line: number | null }): string {
  return line === null ? file : `${file}:${line}`;
}

export function formatCpu(cpuMillis: number): string {
  return `${cpuMillis / 1000} vCPU`;
}

export function formatResources({ cpuMillis, memoryMib }: Figures): string {
  return `${formatCpu(cpuMillis)}, ${formatMemory(memoryMib)}`;
}

export function formatSize(size: Figures & { name: string | null }): string {
  return `${size.name ?? 'custom'} (${formatResources(size)})`;
}

export function countOf(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(1))} s`;
  if (ms < 7_200_000) return `${Math.round(ms / 60_000)} min`;
  return ms < 172_800_000 ? `${Math.round(ms / 3_600_000)} h` : `${Math.round(ms / 86_400_000)} days`;
}

/** A share that is not zero is never shown as 0%. */
export function formatShare(share: number): string {
  return share > 0 && share < 0.0005 ? 'under 0.1%' : `${Number((share * 100).toFixed(1))}%`;
}

/** An amount in the operator's currency, which Berthage does not know the name of. */
export function formatCost(micros: number): string {
  const maximumFractionDigits = Math.abs(micros) < 1e6 ? 4 : 2;
  return (micros / 1e6).toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits });
}

export function formatBytes(bytes: number): string {
  const units = ['bytes', 'KiB', 'MiB', 'GiB'];
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${units[power] ?? ''}`;
}
