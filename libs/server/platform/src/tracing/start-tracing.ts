import type { Log } from '../logging/log';
import { type Settings, StartupError } from '../settings';
import { NoTracing, type Tracing } from './tracing';

const variable = (name: string): string | undefined => process.env[name]?.trim() || undefined;
const ofExporter = (name: string): string | undefined =>
  variable(`OTEL_EXPORTER_OTLP_TRACES_${name}`) ?? variable(`OTEL_EXPORTER_OTLP_${name}`);

/** Undefined unless OpenTelemetry's standard variables ask for traces. Its SDK reads the rest of them. */
export function readTraceProtocol(): 'http/protobuf' | 'http/json' | undefined {
  const endpoint = ofExporter('ENDPOINT');
  const exporter = variable('OTEL_TRACES_EXPORTER') ?? (endpoint === undefined ? 'none' : 'otlp');
  if (exporter === 'none' || variable('OTEL_SDK_DISABLED')?.toLowerCase() === 'true') return undefined;

  const protocol = ofExporter('PROTOCOL') ?? 'http/protobuf';
  if (exporter !== 'otlp') throw new StartupError(`OTEL_TRACES_EXPORTER must be otlp or none, not "${exporter}".`);
  if (protocol !== 'http/protobuf' && protocol !== 'http/json')
    throw new StartupError(`OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json, not "${protocol}".`);
  // The SDK would send the spans to localhost instead.
  if (endpoint !== undefined && !(/^https?:\/\//.test(endpoint) && URL.canParse(endpoint)))
    throw new StartupError('OTEL_EXPORTER_OTLP_ENDPOINT must be an http:// or https:// URL.');
  return protocol;
}

export async function startTracing({ server }: Settings, log: Log): Promise<Tracing> {
  const protocol = readTraceProtocol();
  if (protocol === undefined) return new NoTracing();

  const [{ OpenTelemetry }, { OTLPTraceExporter }] = await Promise.all([
    import('./open-telemetry'),
    protocol === 'http/json'
      ? import('@opentelemetry/exporter-trace-otlp-http')
      : import('@opentelemetry/exporter-trace-otlp-proto'),
  ]);
  return new OpenTelemetry(new OTLPTraceExporter(), server, log);
}
