import { timingSafeEqual } from 'node:crypto';
import { hashToken } from '@berthage/access';
import { type ProblemCode, problemStatus } from '@berthage/contracts';
import {
  bearerToken,
  Database,
  JobPulse,
  Jobs,
  Log,
  Loops,
  Problem,
  problemCounts,
  sendProblem,
  Settings,
} from '@berthage/platform';
import { Injectable, Module, type OnModuleInit } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { LRUCache } from 'lru-cache';
import { by, metric } from './exposition';
import { loadFigures } from './figures.store';
import { installationMetrics } from './installation-metrics';
import type { Latencies } from './latencies';
import { timedOperation } from './timed-operation';

const LOOPBACK = /^(::1$|(::ffff:)?127\.)/;
const PROXY_HEADERS = ['forwarded', 'x-forwarded-for', 'x-real-ip'];

/** Serves `/metrics`, which is outside the JSON API and its credentials, since a controller has neither. */
@Injectable()
export class Metrics implements OnModuleInit {
  /** However many scrape, the database is asked once a second. Empty while it does not answer. */
  private readonly installation = new LRUCache<'all', string[]>({
    max: 1,
    ttl: 1000,
    fetchMethod: () =>
      this.readInstallation().catch((error: unknown) => {
        this.log.failure('Reading the metrics failed', error);
        return [];
      }),
  });
  /** Times are counted from the first scrape on, so a server that nobody scrapes never loads the library or pays for it. */
  private latencies: Latencies | undefined;

  constructor(
    private readonly host: HttpAdapterHost,
    private readonly database: Database,
    private readonly pulse: JobPulse,
    private readonly jobs: Jobs,
    private readonly loops: Loops,
    private readonly settings: Settings,
    private readonly log: Log,
  ) {}

  onModuleInit(): void {
    this.jobs.onEnded = (name, ms) => this.latencies?.jobs.record(ms / 1000, { name });
    const fastify = this.host.httpAdapter.getInstance<FastifyInstance>();
    fastify.addHook('onResponse', (request, reply, done) => {
      const operation = this.latencies && timedOperation(request);
      if (operation) this.latencies?.requests.record(reply.elapsedTime / 1000, { operation });
      done();
    });
    fastify.get('/metrics', async (request, reply) => {
      const refusal = this.refusalOf(request);
      if (refusal === undefined) reply.type('text/plain; version=0.0.4; charset=utf-8').send(await this.render());
      else sendProblem(reply, new Problem('UNAUTHENTICATED', refusal));
      return reply;
    });
  }

  private refusalOf(request: FastifyRequest): string | undefined {
    const { metricsToken } = this.settings;
    if (metricsToken !== undefined) {
      const digest = (token = ''): Buffer => Buffer.from(hashToken(token));
      if (timingSafeEqual(digest(bearerToken(request)), digest(metricsToken))) return undefined;
      return 'Send BERTHAGE_METRICS_TOKEN in the header "Authorization: Bearer TOKEN".';
    }
    const isProxied = PROXY_HEADERS.some((name) => name in request.headers);
    if (!isProxied && LOOPBACK.test(request.socket.remoteAddress ?? '')) return undefined;
    return 'Metrics are served only on loopback, until the server is given a BERTHAGE_METRICS_TOKEN.';
  }

  private async readInstallation(): Promise<string[]> {
    return installationMetrics(await loadFigures(this.database.queries), await this.pulse.health());
  }

  private async render(): Promise<string> {
    const [installation, { Latencies }] = await Promise.all([
      this.installation.forceFetch('all'),
      import('./latencies'),
    ]);
    this.latencies ??= new Latencies();
    const { role, version } = this.settings.server;
    const { user, system } = process.cpuUsage();
    return [
      ...installation,
      metric(
        'berthage_process_database_up',
        'Whether this process can read its database.',
        Number(installation.length > 0),
      ),
      metric(
        'berthage_process_stalled_loops',
        'Background loops that have stopped making passes.',
        this.loops.stalled.size,
      ),
      metric(
        'berthage_process_problems_total',
        'Requests that this process has refused or failed.',
        by('code', Object.keys(problemStatus) as ProblemCode[], (code) => problemCounts.get(code)),
      ),
      metric(
        'berthage_process_role_info',
        'The role of this process.',
        by('role', [role], () => 1),
      ),
      metric(
        'berthage_process_version_info',
        'Its version.',
        by('version', [version], () => 1),
      ),
      metric('process_cpu_seconds_total', 'Its CPU time.', (user + system) / 1e6),
      metric('process_resident_memory_bytes', 'Its resident memory.', process.memoryUsage.rss()),
      metric('process_start_time_seconds', 'When it started.', performance.timeOrigin / 1000),
      await this.latencies.render(),
    ].join('');
  }
}

@Module({ providers: [Metrics] })
export class MetricsModule {}
