import type { Queries } from '@berthage/platform';
import type { Catalogue } from './catalogue';

/** A `Catalogue`, as an expression for other statements to carry. */
export const CATALOGUE_JSON = `json_build_object(
  'sizes', (SELECT json_agg(s ORDER BY "memoryMib", "cpuMillis", name) FROM (
    SELECT name, label, cpu_millis AS "cpuMillis", memory_mib AS "memoryMib", memory_request_mib AS "memoryRequestMib",
      price_micros_per_hour AS "priceMicrosPerHour", offered, is_default AS "default" FROM sizes) s),
  'maxWorkerMemoryMib', (SELECT max_worker_memory_mib FROM runtime_limits WHERE id = 1))`;

export async function loadCatalogue(db: Queries): Promise<Catalogue> {
  const [{ catalogue }] = await db.$queryRawUnsafe<[{ catalogue: Catalogue }]>(`SELECT ${CATALOGUE_JSON} AS catalogue`);
  return catalogue;
}

export async function saveRuntimeLimit(db: Queries, maxWorkerMemoryMib: number | null): Promise<void> {
  await db.runtimeLimit.upsert({
    where: { id: 1 },
    create: { id: 1, maxWorkerMemoryMib },
    update: { maxWorkerMemoryMib },
  });
}
