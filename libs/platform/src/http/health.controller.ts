import type { ResponseOf } from '@berthage/contracts';
import { Controller } from '@nestjs/common';
import { Database } from '../database/database';
import { Route } from './route';

@Controller()
export class HealthController {
  constructor(private readonly database: Database) {}

  @Route('health')
  health(): ResponseOf<'health'> {
    return { status: 'ok' };
  }

  @Route('readiness')
  async readiness(): Promise<ResponseOf<'readiness'>> {
    await this.database.queries.$queryRaw`SELECT 1`;
    return { status: 'ok' };
  }
}
