import { Access, type Caller, INSTALLATION } from '@berthage/access';
import { ratioRefusal } from '@berthage/capacity';
import { type CatalogueSize, type NewSize, type Plan, type SizeEdit, Slug } from '@berthage/contracts';
import { Database, Problem, type Queries, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { sameNumbers } from './catalogue';
import { loadCatalogue } from './catalogue.store';

@Injectable()
export class CatalogueService {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
    private readonly settings: Settings,
  ) {}

  async sizes(): Promise<readonly CatalogueSize[]> {
    return (await loadCatalogue(this.database.queries)).sizes;
  }

  plans(): Promise<Plan[]> {
    return this.database.queries.plan.findMany({ orderBy: { name: 'asc' } });
  }

  addSize(caller: Caller, fields: NewSize): Promise<CatalogueSize> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      if (await lockAndFind(tx, fields.name))
        throw new Problem('ALREADY_EXISTS', `There is already a size ${fields.name}.`);
      const defaults = {
        label: fields.name,
        memoryRequestMib: fields.memoryMib,
        priceMicrosPerHour: null,
        offered: true,
        default: false,
      };
      const size = await save(tx, { ...defaults, ...fields });
      this.checkRatio(size);
      return { result: size, audit: { target: size.name, after: size } };
    });
  }

  editSize(caller: Caller, name: string, edit: SizeEdit): Promise<CatalogueSize> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const before = await lockAndFind(tx, name);
      if (before === null) throw Problem.notFound(`The size ${name}`);
      // A request that was never set apart from the ceiling follows it.
      const follows = before.memoryRequestMib === before.memoryMib;
      const memoryRequestMib = follows ? (edit.memoryMib ?? before.memoryMib) : before.memoryRequestMib;
      const after = await save(tx, { ...before, memoryRequestMib, ...edit });
      // A size from before the cap can still be relabelled, priced or retired.
      if (!sameNumbers(before, after) || (after.offered && !before.offered)) this.checkRatio(after);
      return { result: after, audit: { target: name, before, after } };
    });
  }

  putPlan(caller: Caller, plan: Plan): Promise<Plan> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const [issue] = Slug.safeParse(plan.name).error?.issues ?? [];
      if (issue) throw Problem.invalid({ field: 'name', message: issue.message });
      const where = { name: plan.name };
      const before = await tx.plan.findUnique({ where });
      const after = await tx.plan.upsert({ where, create: plan, update: plan });
      return { result: after, audit: { target: plan.name, before, after } };
    });
  }

  private checkRatio({ memoryMib, memoryRequestMib }: CatalogueSize): void {
    const refusal = ratioRefusal(memoryMib, memoryRequestMib, this.settings.maxMemoryRatio);
    if (refusal !== undefined) throw Problem.invalid({ field: 'memoryRequestMib', message: refusal });
  }
}

/** Edits take turns, so that there is always exactly one default and it is offered. */
async function lockAndFind(tx: Queries, name: string): Promise<CatalogueSize | null> {
  await tx.$executeRaw`LOCK TABLE sizes IN SHARE ROW EXCLUSIVE MODE`;
  return (await loadCatalogue(tx)).sizes.find((size) => size.name === name) ?? null;
}

async function save(tx: Queries, size: CatalogueSize): Promise<CatalogueSize> {
  if (size.memoryRequestMib > size.memoryMib) {
    throw Problem.invalid({
      field: 'memoryRequestMib',
      message: `must not be above the ceiling of ${size.memoryMib} MiB`,
    });
  }
  if (size.default && !size.offered) {
    throw new Problem(
      'INVALID_STATE',
      `${size.name} cannot be both retired and the installation's default. Make an offered size the default.`,
    );
  }
  if (size.default) await tx.size.updateMany({ data: { default: false } });
  await tx.size.upsert({ where: { name: size.name }, create: size, update: size });
  return size;
}
