import {
  context,
  diag,
  DiagLogLevel,
  propagation,
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BatchSpanProcessor, NodeTracerProvider, type SpanExporter } from '@opentelemetry/sdk-trace-node';
import type { FastifyInstance } from 'fastify';
import type { Log } from '../logging/log';
import type { ServerOptions } from '../settings';
import { Tracing } from './tracing';

const WARN_EVERY_MS = 60_000;

/** Spans hold routes, ids and statuses: no URL, header, payload or error message, since those may be secret. */
export class OpenTelemetry extends Tracing {
  private readonly provider: NodeTracerProvider;
  private readonly tracer: Tracer;

  constructor(exporter: SpanExporter, { role, version }: ServerOptions, log: Log) {
    super();
    reportFailuresTo(log);
    const own = { 'service.name': 'berthage', 'service.version': version, 'berthage.role': role };
    this.provider = new NodeTracerProvider({
      resource: defaultResource()
        .merge(resourceFromAttributes(own))
        .merge(detectResources({ detectors: [envDetector] })),
      spanProcessors: [new BatchSpanProcessor(exporter)],
    });
    this.provider.register();
    this.tracer = this.provider.getTracer('berthage', version);
  }

  traceRequests(fastify: FastifyInstance): void {
    fastify.addHook('onRequest', ({ id, method, headers, routeOptions: { url: route } }, reply, done) => {
      if (!route?.startsWith('/v1/')) return done();
      const caller = propagation.extract(ROOT_CONTEXT, {
        traceparent: headers.traceparent,
        tracestate: headers.tracestate,
      });
      const attributes = { 'http.request.method': method, 'http.route': route, 'berthage.request_id': id };
      const span = this.tracer.startSpan(`${method} ${route}`, { kind: SpanKind.SERVER, attributes }, caller);
      // Unlike Fastify's onResponse, this also comes when the client has left.
      reply.raw.once('close', () => {
        if (reply.raw.headersSent) span.setAttribute('http.response.status_code', reply.statusCode);
        if (reply.statusCode >= 500) span.setStatus({ code: SpanStatusCode.ERROR });
        span.end();
      });
      context.with(trace.setSpan(caller, span), done);
    });
  }

  job(name: string, id: string, traceparent: string | undefined, work: () => Promise<void>): Promise<void> {
    const options = { kind: SpanKind.CONSUMER, attributes: { 'berthage.subject_id': id } };
    return this.tracer.startActiveSpan(
      name,
      options,
      propagation.extract(ROOT_CONTEXT, { traceparent }),
      async (span) => {
        try {
          await work();
        } catch (error) {
          span.setStatus({ code: SpanStatusCode.ERROR });
          throw error;
        } finally {
          span.end();
        }
      },
    );
  }

  traceparent(): string | undefined {
    const carrier: { traceparent?: string } = {};
    propagation.inject(context.active(), carrier);
    return carrier.traceparent;
  }

  close(): Promise<void> {
    return this.provider.shutdown().catch(() => undefined);
  }
}

function reportFailuresTo(log: Log): void {
  let warnedAt = 0;
  const warn = (text: string): void => {
    if (Date.now() - warnedAt < WARN_EVERY_MS) return;
    warnedAt = Date.now();
    log.warn('Tracing is not working', { cause: text.slice(0, 300) });
  };
  diag.setLogger({ error: warn, warn, info: warn, debug: warn, verbose: warn }, DiagLogLevel.WARN);
}
