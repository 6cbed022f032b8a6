import { Access, type Caller, INSTALLATION, requireAsExpected } from '@berthage/access';
import { ratioRefusal } from '@berthage/capacity';
import type { CatalogueSize, NewSize, Plan, SizeEdit } from '@berthage/contracts';
import { Database, Problem, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { findSize, sameNumbers } from './catalogue';
import { findPlan, listPlans, loadCatalogue, lockCatalogue, savePlan, saveSize } from './catalogue.store';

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
    return listPlans(this.database.queries);
  }

  addSize(caller: Caller, fields: NewSize): Promise<CatalogueSize> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      if (findSize(await lockCatalogue(tx), fields.name))
        throw new Problem('ALREADY_EXISTS', `There is already a size ${fields.name}.`);
      const defaults = {
        label: fields.name,
        memoryRequestMib: fields.memoryMib,
        priceMicrosPerHour: null,
        offered: true,
        default: false,
      };
      const size = { ...defaults, ...fields };
      checkConsistent(size);
      this.checkRatio(size);
      await saveSize(tx, size);
      return { result: size, audit: { target: size.name, after: size } };
    });
  }

  editSize(caller: Caller, name: string, edit: SizeEdit): Promise<CatalogueSize> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      const before = findSize(await lockCatalogue(tx), name);
      if (before === undefined) throw Problem.notFound(`The size ${name}`);
      requireAsExpected(caller, `the size ${name}`, before);
      // A memory request that equals the ceiling was never set by itself, so it changes with the ceiling.
      const follows = before.memoryRequestMib === before.memoryMib;
      const memoryRequestMib = follows ? (edit.memoryMib ?? before.memoryMib) : before.memoryRequestMib;
      const after = { ...before, memoryRequestMib, ...edit };
      checkConsistent(after);
      // A size that is older than the cap on the ratio, and breaks it, can still be relabelled, priced or retired.
      if (!sameNumbers(before, after) || (after.offered && !before.offered)) this.checkRatio(after);
      await saveSize(tx, after);
      return { result: after, audit: { target: name, before, after } };
    });
  }

  putPlan(caller: Caller, plan: Plan): Promise<Plan> {
    return this.access.change(caller, INSTALLATION, async (tx) => {
      await lockCatalogue(tx);
      const before = await findPlan(tx, plan.name);
      requireAsExpected(caller, `the plan ${plan.name}`, before);
      const after = await savePlan(tx, plan);
      return { result: after, audit: { target: plan.name, before, after } };
    });
  }

  private checkRatio({ memoryMib, memoryRequestMib }: CatalogueSize): void {
    const refusal = ratioRefusal(memoryMib, memoryRequestMib, this.settings.maxMemoryRatio);
    if (refusal !== undefined) throw Problem.invalid({ field: 'memoryRequestMib', message: refusal });
  }
}

function checkConsistent(size: CatalogueSize): void {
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
}
