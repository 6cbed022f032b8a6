import type { Call } from '@berthage/access';
import type { Advice, Estimate, History, Page, Usage, UsagePage, WorkerSamples } from '@berthage/contracts';
import { Checked, Route } from '@berthage/platform';
import { Controller } from '@nestjs/common';
import { Adviser } from './advice/advice.service';
import { Estimates } from './estimates.service';
import { HistoryService } from './history/history.service';
import { UsageService } from './usage/usage.service';

@Controller()
export class InsightsController {
  constructor(
    private readonly usage: UsageService,
    private readonly history: HistoryService,
    private readonly adviser: Adviser,
    private readonly estimates: Estimates,
  ) {}

  @Route('listUsage')
  listUsage(@Checked() { caller, query }: Call<'listUsage'>): Promise<UsagePage> {
    return this.usage.list(caller, query);
  }

  @Route('getUsage')
  getUsage(@Checked() { caller, params, query }: Call<'getUsage'>): Promise<Usage> {
    return this.usage.get(caller, params, query);
  }

  @Route('getHistory')
  getHistory(@Checked() { caller, params, query }: Call<'getHistory'>): Promise<History> {
    return this.history.get(caller, params.projectId, query);
  }

  @Route('getWorkerSamples')
  samples(@Checked() { caller, params, query }: Call<'getWorkerSamples'>): Promise<WorkerSamples> {
    return this.usage.samples(caller, params, query);
  }

  @Route('listAdvice')
  listAdvice(@Checked() { caller, query }: Call<'listAdvice'>): Promise<Page<Advice>> {
    return this.adviser.list(caller, query);
  }

  @Route('getAdvice')
  getAdvice(@Checked() { caller, params, query }: Call<'getAdvice'>): Promise<Advice> {
    return this.adviser.get(caller, params, query);
  }

  @Route('estimateCapacity')
  estimate(@Checked() { caller, body }: Call<'estimateCapacity'>): Promise<Estimate> {
    return this.estimates.estimate(caller, body);
  }
}
