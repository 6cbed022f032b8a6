import type { CatalogueSize, Plan } from '@berthage/contracts';
import { type NoParameters, type Queries, Statement } from '@berthage/platform';
import type { Catalogue } from './catalogue';

/** A `Catalogue`, as an expression that other statements can select along with their own columns. */
export const CATALOGUE_JSON = `json_build_object(
  'sizes', (SELECT json_agg(s ORDER BY "memoryMib", "cpuMillis", name) FROM (
    SELECT name, label, cpu_millis AS "cpuMillis", memory_mib AS "memoryMib", memory_request_mib AS "memoryRequestMib",
      price_micros_per_hour AS "priceMicrosPerHour", offered, is_default AS "default" FROM sizes) s),
  'maxWorkerMemoryMib', (SELECT max_worker_memory_mib FROM runtime_limits WHERE id = 1))`;

const LOAD_CATALOGUE = new Statement<NoParameters, { catalogue: Catalogue }>(
  'load-catalogue',
  `SELECT ${CATALOGUE_JSON} AS catalogue`,
);

const LOCK_SIZES_TABLE = new Statement('lock-sizes-table', 'LOCK TABLE sizes IN SHARE ROW EXCLUSIVE MODE');

export async function loadCatalogue(db: Queries): Promise<Catalogue> {
  return (await LOAD_CATALOGUE.one(db, {})).catalogue;
}

/** Edits of sizes and plans take turns under this lock, so that there is always exactly one default size and it is offered. */
export async function lockCatalogue(tx: Queries): Promise<Catalogue> {
  await LOCK_SIZES_TABLE.execute(tx, {});
  return loadCatalogue(tx);
}

/** The caller holds the catalogue's lock. A size that is the default takes that place from the one that had it. */
export async function saveSize(tx: Queries, size: CatalogueSize): Promise<void> {
  if (size.default) await tx.size.updateMany({ data: { default: false } });
  await tx.size.upsert({ where: { name: size.name }, create: size, update: size });
}

export function listPlans(db: Queries): Promise<Plan[]> {
  return db.plan.findMany({ orderBy: { name: 'asc' } });
}

export function findPlan(db: Queries, name: string): Promise<Plan | null> {
  return db.plan.findUnique({ where: { name } });
}

export function getPlanOf(db: Queries, { planName }: { planName: string }): Promise<Plan> {
  return db.plan.findUniqueOrThrow({ where: { name: planName } });
}

export function savePlan(tx: Queries, plan: Plan): Promise<Plan> {
  return tx.plan.upsert({ where: { name: plan.name }, create: plan, update: plan });
}

export async function saveRuntimeLimit(db: Queries, maxWorkerMemoryMib: number | null): Promise<void> {
  await db.runtimeLimit.upsert({
    where: { id: 1 },
    create: { id: 1, maxWorkerMemoryMib },
    update: { maxWorkerMemoryMib },
  });
}
