import type { FastifyInstance } from 'fastify';

/** What the server asks of OpenTelemetry, so that it need not be loaded where it is not configured. */
export abstract class Tracing {
  abstract traceRequests(fastify: FastifyInstance): void;
  abstract job(name: string, id: string, traceparent: string | undefined, work: () => Promise<void>): Promise<void>;
  /** Names the request or job that is running, for a job that it asks for. */
  abstract traceparent(): string | undefined;
  /** Sends the spans that are left. Never rejects. */
  abstract close(): Promise<void>;
}

export class NoTracing extends Tracing {
  traceRequests = (): void => undefined;
  job: Tracing['job'] = (_name, _id, _traceparent, work) => work();
  traceparent = (): undefined => undefined;
  close = (): Promise<void> => Promise.resolve();
}
