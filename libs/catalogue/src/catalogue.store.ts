import type { Queries } from '@berthage/platform';
import type { Catalogue } from './catalogue';

export async function loadCatalogue(db: Queries): Promise<Catalogue> {
  const sizes = await db.size.findMany({ orderBy: [{ memoryMib: 'asc' }, { cpuMillis: 'asc' }, { name: 'asc' }] });
  const limit = await db.runtimeLimit.findFirst();
  return { sizes, maxWorkerMemoryMib: limit?.maxWorkerMemoryMib ?? null };
}

export async function saveRuntimeLimit(db: Queries, maxWorkerMemoryMib: number | null): Promise<void> {
  await db.runtimeLimit.upsert({
    where: { id: 1 },
    create: { id: 1, maxWorkerMemoryMib },
    update: { maxWorkerMemoryMib },
  });
}
