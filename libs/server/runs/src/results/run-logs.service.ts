import type { Caller } from '@berthage/access';
import type { LogPage, QueryOf } from '@berthage/contracts';
import { Database } from '@berthage/platform';
import { readLogs } from '@berthage/workers';
import { Injectable } from '@nestjs/common';
import { Results } from './results.service';

@Injectable()
export class RunLogs {
  constructor(
    private readonly database: Database,
    private readonly results: Results,
  ) {}

  async read(caller: Caller, runId: string, query: QueryOf<'listRunLogs'>): Promise<LogPage> {
    await this.results.open(caller, runId);
    return readLogs(this.database.queries, { runId }, query);
  }
}
