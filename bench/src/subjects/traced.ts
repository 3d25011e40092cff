import assert from 'node:assert';
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import { NodeSDK, tracing } from '@opentelemetry/sdk-node';
import type { Client } from '../subject.js';

/** Every span is recorded and batched, and then dropped, so that no exporter's cost is counted. */
export function open(url: string, library: 'txbound' | 'mysql2'): Client {
  let exported = 0;
  process.on('disconnect', () => assert(exported > 0, 'no span was recorded'));
  const exporter: tracing.SpanExporter = {
    export(spans, done) {
      exported += spans.length;
      done({ code: 0 });
    },
    shutdown: () => Promise.resolve(),
  };
  new NodeSDK({
    spanProcessors: [new tracing.BatchSpanProcessor(exporter)],
    instrumentations: library === 'mysql2' ? [new MySQL2Instrumentation()] : [],
    metricReaders: [],
    logRecordProcessors: [],
    autoDetectResources: false,
  }).start();
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- the instrumentation hooks require()
  return (require(`./${library}.js`) as typeof import('./mysql2.js')).open(url, 'query');
}
