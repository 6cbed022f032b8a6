import { Access, type Caller, INSTALLATION } from '@berthage/access';
import { estimateNodes, mixOf } from '@berthage/capacity';
import { loadCatalogue } from '@berthage/catalogue';
import { type Estimate, type EstimateRequest, InputError } from '@berthage/contracts';
import { Database, Problem } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import { quotaOfAllProjects, runningEnvironments } from './estimates.store';

@Injectable()
export class Estimates {
  constructor(
    private readonly database: Database,
    private readonly access: Access,
  ) {}

  async estimate(caller: Caller, { workers, ...request }: EstimateRequest): Promise<Estimate> {
    const db = this.database.queries;
    if (workers === undefined) {
      await this.access.require(caller, INSTALLATION, 'operate');
      const grantedQuota = request.grantedQuota ?? (await quotaOfAllProjects(db));
      return estimateNodes({ ...request, grantedQuota }, await runningEnvironments(db));
    }
    const { sizes } = await loadCatalogue(db);
    try {
      return await caller.share.paced(() => estimateNodes(request, mixOf(workers, sizes)));
    } catch (error) {
      throw error instanceof InputError ? new Problem('SIZE_UNKNOWN', error.message) : error;
    }
  }
}
