import type { Histogram } from '@opentelemetry/api';
import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';

const BUCKETS_SECONDS = [0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60];

/** This process's latency histograms, which OpenTelemetry keeps. Their labels are names from the code, so they are bounded. */
export class Latencies {
  private readonly reader = new PrometheusExporter({ preventServerStart: true });
  private readonly meter = new MeterProvider({ readers: [this.reader] }).getMeter('berthage');
  /** The last two arguments leave out OpenTelemetry's own `target_info` metric and `otel_scope_name` label. */
  private readonly serializer = new PrometheusSerializer(undefined, false, undefined, true, true);

  readonly requests = this.histogram('berthage_process_request_duration_seconds', 'How long requests took to answer.');
  readonly jobs = this.histogram('berthage_process_job_duration_seconds', 'How long jobs took to run.');

  async render(): Promise<string> {
    const { resourceMetrics } = await this.reader.collect();
    return `${this.serializer.serialize(resourceMetrics).trimEnd()}\n`;
  }

  private histogram(name: string, description: string): Histogram {
    return this.meter.createHistogram(name, { description, advice: { explicitBucketBoundaries: BUCKETS_SECONDS } });
  }
}
