import { JaegerExporter } from '@opentelemetry/exporter-jaeger';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { HttpInstrumentation } from '@opentelemetry/instrumentation-http';
import { NodeSDK, tracing } from '@opentelemetry/sdk-node';
import type { Jaeger } from '@txbound/servers';

const EXPORT_EVERY_MS = 200;

/**
 * Sends this process's spans to Jaeger, with one for each HTTP request that it serves. Call it before a server is
 * created. The returned function sends the last spans and stops.
 */
export function startTracing(service: string, { protocol, url }: Jaeger['collector']): () => Promise<void> {
  const exporter = protocol === 'otlp' ? new OTLPTraceExporter({ url }) : new JaegerExporter({ endpoint: url });
  const sdk = new NodeSDK({
    serviceName: service,
    spanProcessors: [new tracing.BatchSpanProcessor(exporter, { scheduledDelayMillis: EXPORT_EVERY_MS })],
    instrumentations: [new HttpInstrumentation({ disableOutgoingRequestInstrumentation: true })],
    // Left alone, the SDK also sends metrics and logs to localhost, and asks cloud metadata services who it is.
    metricReaders: [],
    logRecordProcessors: [],
    autoDetectResources: false,
  });
  sdk.start();
  // The instrumentation hooks `require`, so it misses a module that was loaded earlier until that is asked for again.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  require('node:http');
  return () => sdk.shutdown();
}
