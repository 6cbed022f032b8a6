import { endpoints, type OperationName } from '@berthage/contracts';
import { Problem, RateCounters, Settings } from '@berthage/platform';
import { Injectable } from '@nestjs/common';
import type { FastifyReply } from 'fastify';

const ABOUT_ONE_RUN = new Set(
  Object.entries(endpoints)
    .filter(([name, endpoint]) => name === 'submitRun' || endpoint.includes(' /v1/runs/'))
    .map(([name]) => name),
);

@Injectable()
export class RateLimits {
  constructor(
    private readonly counters: RateCounters,
    private readonly settings: Settings,
  ) {}

  /** `who` is a credential, or the address of someone who has none. The headers are those of the IETF's RateLimit draft. */
  admit(who: string, operation: OperationName, reply: FastifyReply, isRunToken = false): void {
    // A run token is in the hands of one person, who has no use for the rate of a backend.
    const [policy, limit] =
      ABOUT_ONE_RUN.has(operation) && !isRunToken
        ? ['runs', this.settings.maxRunRequestsPerSecond]
        : ['management', this.settings.maxRequestsPerSecond];
    const remaining = this.counters.take(`${policy}:${who}`, limit);
    reply.header('ratelimit-policy', `"${policy}";q=${limit};w=1`);
    reply.header('ratelimit', `"${policy}";r=${Math.max(0, remaining)};t=1`);
    if (remaining < 0)
      throw new Problem('RATE_LIMITED', `That is more than the limit of ${limit} requests a second for ${policy}.`);
  }
}
